// Makes calls until rank 0 is killed, and counts them in a file that outlives it.
//
//   kills timer N   The kernel kills it N microseconds into the loop.
//   kills seal N    It dies while a buffer is sealed: before, within or after the write.

#include <fcntl.h>
#include <signal.h>
#include <stdint.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>

#include "scenario.h"

typedef struct {
  uint64_t begun;
  uint64_t completed;
} Counts;

static int writes_left = -1;
static int quarters_written;

// Takes the place of libc's in libprof.
ssize_t pwrite(int fd, const void* bytes, size_t length, off_t offset) {
  const int fatal = writes_left >= 0 && writes_left-- == 0;
  const ssize_t wrote =
      syscall(SYS_pwrite64, fd, bytes, fatal ? length * quarters_written / 4 : length, offset);
  if (fatal) raise(SIGKILL);
  return wrote;
}

static volatile Counts* MapCounts(void) {
  char name[32];
  snprintf(name, sizeof name, "counts-%d", rank);
  const int file = open(name, O_RDWR | O_CREAT | O_TRUNC, 0600);
  CHECK(file >= 0 && ftruncate(file, sizeof(Counts)) == 0);
  void* counts = mmap(NULL, sizeof(Counts), PROT_READ | PROT_WRITE, MAP_SHARED, file, 0);
  CHECK(counts != MAP_FAILED);
  Synchronise();
  return counts;
}

// New tags fill buffers quickly, and the rest take the paths of repeated calls and of polls, some
// of which are in runs long enough to go untimed.
static void Loop(volatile Counts* counts) {
  int word = 0;
  MPI_Request request = MPI_REQUEST_NULL;
  for (int i = 0;; i = (i + 1) % 30000) {
    ++counts->begun;
    if (i % 3000 >= 2000) {
      MPI_Iprobe(MPI_ANY_SOURCE, 1, WORLD, &word, MPI_STATUS_IGNORE);
    } else if (i % 100 == 99) {
      MPI_Allreduce(MPI_IN_PLACE, &word, 1, MPI_INT, MPI_MAX, WORLD);
    } else if (i % 10 < 3) {
      MPI_Send(&word, 1, MPI_INT, MPI_PROC_NULL, i, WORLD);
    } else if (i % 10 == 3) {
      MPI_Irecv(&word, 1, MPI_INT, MPI_PROC_NULL, 0, WORLD, &request);
    } else if (i % 10 == 4) {
      MPI_Wait(&request, MPI_STATUS_IGNORE);
    } else {
      MPI_Iprobe(MPI_ANY_SOURCE, 0, WORLD, &word, MPI_STATUS_IGNORE);
    }
    ++counts->completed;
  }
}

static void ByTimer(void) {
  volatile Counts* counts = MapCounts();
  struct sigevent event = {.sigev_notify = SIGEV_SIGNAL, .sigev_signo = SIGKILL};
  const struct itimerspec when = {.it_value = {.tv_nsec = 1000 * atol(argument)}};
  timer_t timer;
  CHECK(timer_create(CLOCK_MONOTONIC, &event, &timer) == 0);
  if (rank == 0) CHECK(timer_settime(timer, 0, &when, NULL) == 0);
  Loop(counts);
}

static void InSeal(void) {
  volatile Counts* counts = MapCounts();
  quarters_written = atoi(argument) % 5;
  if (rank == 0) writes_left = atoi(argument) / 5 % 16;
  Loop(counts);
}

int main(int argc, char** argv) {
  const Scenario scenarios[] = {{"timer", ByTimer}, {"seal", InSeal}};
  return RunScenario(argc, argv, MPI_THREAD_SINGLE, scenarios, COUNT(scenarios));
}
