// What a sampler could disturb: the program's own profiling signal, its system calls, its
// descriptors and its locked memory.
#define _GNU_SOURCE
#include <fcntl.h>
#include <poll.h>
#include <pthread.h>
#include <signal.h>
#include <sys/time.h>
#include <time.h>
#include <unistd.h>

#include "scenario.h"

static volatile sig_atomic_t ticks;

static void Tick(int number) { ticks = ticks + (number == SIGPROF); }

static __attribute__((noinline)) void Spin(void) {
  for (volatile int round = 0; round < 500000; ++round) continue;
}

static double ThreadSeconds(void) {
  struct timespec now;
  clock_gettime(CLOCK_THREAD_CPUTIME_ID, &now);
  return (double)now.tv_sec + (double)now.tv_nsec * 1e-9;
}

static void* Worker(void* unused) {
  while (ThreadSeconds() < 0.4) Spin();
  return unused;
}

static void Threaded(void) {
  pthread_t thread;
  pthread_create(&thread, NULL, Worker, NULL);
  pthread_join(thread, NULL);
}

// A handled signal ends a poll, whatever SA_RESTART says.
static void Undisturbed(void) {
  for (int round = 0; round < 200; ++round) {
    Spin();
    CHECK(poll(NULL, 0, 1) == 0);
  }
  struct sigaction before;
  CHECK(sigaction(SIGPROF, &(struct sigaction){.sa_handler = Tick}, &before) == 0);
  CHECK(before.sa_handler == SIG_DFL);
  for (int round = 0; round < 100; ++round) Spin();
  CHECK(ticks == 0);
  CHECK(setitimer(ITIMER_PROF, &(struct itimerval){.it_value.tv_usec = 1000}, NULL) == 0);
  while (ticks == 0) Spin();
  printf("%d tick\n", (int)ticks);
}

static int CountDescriptors(void) {
  int count = 0;
  for (int descriptor = 0; descriptor < 1024; ++descriptor)
    count += fcntl(descriptor, F_GETFD) >= 0;
  return count;
}

static long LockedKib(void) {
  FILE* status = fopen("/proc/self/status", "r");
  long sum = 0;
  for (char line[256]; fgets(line, sizeof line, status);) {
    if (strncmp(line, "VmLck:", 6) == 0 || strncmp(line, "VmPin:", 6) == 0) sum += atol(line + 6);
  }
  fclose(status);
  return sum;
}

static void* Crowd(void* unused) {
  while (ticks == 0) Spin();
  return unused;
}

// With 128 busy threads, the sampler takes nothing that the job could need.
static void Many(void) {
  const int descriptors = CountDescriptors();
  const long locked_kib = LockedKib();
  pthread_t threads[128];
  for (int at = 0; at < COUNT(threads); ++at) pthread_create(&threads[at], NULL, Crowd, NULL);
  sleep(2);
  CHECK(CountDescriptors() == descriptors && LockedKib() == locked_kib);
  ticks = 1;
  for (int at = 0; at < COUNT(threads); ++at) pthread_join(threads[at], NULL);
}

static void* Brief(void* unused) {
  while (ThreadSeconds() < 0.004) continue;
  return unused;
}

static void RunBriefThreads(int count) {
  for (int round = 0; round < count; ++round) {
    pthread_t thread;
    CHECK(pthread_create(&thread, NULL, Brief, NULL) == 0 && pthread_join(thread, NULL) == 0);
  }
}

// The work is in threads that end between two of the sampler's looks.
static void Fleeting(void) { RunBriefThreads(600); }

// Such threads use 0.2 s of CPU time just before the end. The sleep lets the sampler take its first
// tick. At 1 Hz, the second seldom comes before the end.
static void Late(void) {
  usleep(250000);
  RunBriefThreads(50);
}

// A pipe from before MPI_Init ends when the program closes it, and not when the sampler would.
static int early_pipe[2];
static void Piped(void) {
  Threaded();
  close(early_pipe[1]);
  CHECK(poll(&(struct pollfd){early_pipe[0], POLLIN, 0}, 1, 5000) == 1);
}

int main(int argc, char** argv) {
  const Scenario scenarios[] = {{"undisturbed", Undisturbed},
                                {"many", Many},
                                {"piped", Piped},
                                {"fleeting", Fleeting},
                                {"late", Late}};
  CHECK(pipe(early_pipe) == 0);
  return RunScenario(argc, argv, MPI_THREAD_FUNNELED, scenarios, COUNT(scenarios));
}
