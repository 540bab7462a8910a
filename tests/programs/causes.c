// Ranks that lose time between their calls, each scenario for another cause. Tests find the lines
// by the comments at their ends.
#define _GNU_SOURCE
#include <fcntl.h>
#include <pthread.h>
#include <sched.h>
#include <signal.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

#include "scenario.h"

enum { kSteps = 20 };

static double Seconds(clockid_t clock) {
  struct timespec now;
  clock_gettime(clock, &now);
  return (double)now.tv_sec + (double)now.tv_nsec * 1e-9;
}

// In the caller's own body, and on its one line.
#define BURN_UNTIL(clock, end)                              \
  for (const double until = (end); Seconds(clock) < until;) \
    for (volatile int spin = 0; spin < 40000; ++spin) continue
#define BURN(seconds) \
  BURN_UNTIL(CLOCK_THREAD_CPUTIME_ID, Seconds(CLOCK_THREAD_CPUTIME_ID) + (seconds))

static void Common(void) { BURN(0.01); }

static void Refine(void) {
  BURN(0.03);  // refine
}

static void Nap(void) { usleep(30000); }

// Into the page cache, where the thread never blocks.
static void Checkpoint(void) {
  static char block[1 << 20];
  const int file = open("checkpoint.bin", O_WRONLY | O_CREAT, 0600);
  for (const double until = Seconds(CLOCK_MONOTONIC) + 0.03; Seconds(CLOCK_MONOTONIC) < until;)
    CHECK(pwrite(file, block, sizeof block, 0) == sizeof block);
  close(file);
}

static void Steps(void (*late)(void)) {
  for (int step = 0; step < kSteps; ++step) {
    Common();
    if (rank == 1) late();
    MPI_Barrier(WORLD);
  }
}

static void Computing(void) { Steps(Refine); }
static void Blocked(void) { Steps(Nap); }
static void Writing(void) { Steps(Checkpoint); }

static void BindTo(int nth) {
  cpu_set_t cpus;
  CHECK(sched_getaffinity(0, sizeof cpus, &cpus) == 0);
  nth %= CPU_COUNT(&cpus);
  for (int cpu = 0; cpu < CPU_SETSIZE; ++cpu) {
    if (CPU_ISSET(cpu, &cpus) && nth-- != 0) CPU_CLR(cpu, &cpus);
  }
  CHECK(sched_setaffinity(0, sizeof cpus, &cpus) == 0);
}

// Rank 1 has `rounds` times the work, and another process takes half of its core.
static void ShareCore(int rounds) {
  BindTo(rank);
  const pid_t other = rank == 1 ? fork() : -1;
  if (other == 0) {
    alarm(60);
    for (;;) continue;
  }
  for (int step = 0; step < kSteps; ++step) {
    for (int round = 0; round < (rank == 1 ? rounds : 1); ++round) Refine();
    MPI_Barrier(WORLD);
  }
  if (other > 0) CHECK(kill(other, SIGKILL) == 0 && waitpid(other, NULL, 0) == other);
}

static void Crowded(void) { ShareCore(1); }
static void Overloaded(void) { ShareCore(3); }

static void Scratch(void) {
  enum { kBytes = 1 << 20 };
  char* memory = mmap(NULL, kBytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  for (int at = 0; at < kBytes; at += 4096) memory[at] = 1;
  munmap(memory, kBytes);
}

static void Between(double end) { BURN_UNTIL(CLOCK_MONOTONIC, end); }

// Half of its time is in each of the two.
static void Faulting(void) {
  for (const double until = Seconds(CLOCK_MONOTONIC) + 1.3; Seconds(CLOCK_MONOTONIC) < until;) {
    const double begin = Seconds(CLOCK_MONOTONIC);
    Scratch();
    Between(2 * Seconds(CLOCK_MONOTONIC) - begin);
  }
  MPI_Barrier(WORLD);
}

static void Larger(double end) { BURN_UNTIL(CLOCK_MONOTONIC, end); }
static void Smaller(double end) { BURN_UNTIL(CLOCK_MONOTONIC, end); }

// Its steps last exactly one mean interval of the sampler's, 1 ms at 1,000 Hz, or a multiple.
static void Periodic(void) {
  const double begin = Seconds(CLOCK_MONOTONIC);
  for (int step = 0; step < 2500; ++step) {
    Larger(begin + 0.002 * step + 0.0015);
    Smaller(begin + 0.002 * (step + 1));
  }
  MPI_Barrier(WORLD);
}

static void* Background(void* unused) {
  BURN(0.5);
  return unused;
}

// Rank 0's worker computes while its main thread is in MPI.
static void Overlapping(void) {
  pthread_t worker;
  if (rank == 0) pthread_create(&worker, NULL, Background, NULL);
  if (rank == 1) usleep(1200000);
  MPI_Barrier(WORLD);
  if (rank == 0) pthread_join(worker, NULL);
}

static void* Wait(void* unused) {
  pause();  // pause
  return unused;
}

static void Spin(void) {
  for (;;) continue;  // spin
}

// Rank 1 spins, ranks 2 and 3 sleep, and none of them comes to the barrier.
static void Stuck(void) {
  if (rank == 1) Spin();      // spinner
  if (rank >= 2) Wait(NULL);  // sleeper
  MPI_Barrier(WORLD);
}

// Rank 0 polls for 11 ms, with `work_s` of work and a short sleep between two polls. Each use is a
// call site of its own.
#define POLL(work_s)                                   \
  do {                                                 \
    BURN(rank == 0 ? 0.015 : 0.026);                   \
    MPI_Request request;                               \
    MPI_Ibarrier(WORLD, &request);                     \
    for (int is_done = 0;; usleep(100)) {              \
      MPI_Test(&request, &is_done, MPI_STATUS_IGNORE); \
      if (is_done) break;                              \
      if ((work_s) > 0) BURN(work_s);                  \
    }                                                  \
  } while (0)
#define FOUR_TIMES(statement) \
  statement;                  \
  statement;                  \
  statement;                  \
  statement

static void Polls(double work_s) {
  for (int step = 0; step < 5; ++step) {
    FOUR_TIMES(FOUR_TIMES(POLL(work_s)));
  }
}

// These three are stored in tests/formats/4.
static void Napping(void) { Polls(0); }
static void Stirring(void) { Polls(0.0003); }
static void Dozing(void) {
  for (int step = 0; step < 5; ++step) POLL(0);
}

static void Idle(void) {
  usleep(100000);
  MPI_Barrier(WORLD);
}

int main(int argc, char** argv) {
  const Scenario scenarios[] = {
      {"computing", Computing},   {"blocked", Blocked},         {"writing", Writing},
      {"crowded", Crowded},       {"faulting", Faulting},       {"periodic", Periodic},
      {"stuck", Stuck},           {"overlapping", Overlapping}, {"outside", Idle},
      {"overloaded", Overloaded}, {"dozing", Dozing},           {"napping", Napping},
      {"stirring", Stirring}};
  const int is_outside = argc > 1 && strcmp(argv[1], "outside") == 0;
  if (is_outside) usleep(700000);
  const int status = RunScenario(argc, argv, MPI_THREAD_FUNNELED, scenarios, COUNT(scenarios));
  if (is_outside) usleep(500000);
  return status;
}
