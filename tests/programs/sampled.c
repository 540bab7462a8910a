// What a sampler could disturb: the program's own profiling signal, its system calls, its threads.
#define _GNU_SOURCE
#include <poll.h>
#include <pthread.h>
#include <signal.h>
#include <sys/time.h>
#include <time.h>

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
  while (ThreadSeconds() < 1.5) Spin();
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

// Rank 1 computes a little more than the others, and sleeps a lot more.
static void Sleeping(void) {
  for (int round = 0; round < 20; ++round) {
    for (const double until = ThreadSeconds() + 0.003 + 0.001 * rank; ThreadSeconds() < until;)
      Spin();
    if (rank == 1) poll(NULL, 0, 50);
    MPI_Barrier(MPI_COMM_WORLD);
  }
}

int main(int argc, char** argv) {
  const Scenario scenarios[] = {
      {"undisturbed", Undisturbed}, {"threaded", Threaded}, {"sleeping", Sleeping}};
  return RunScenario(argc, argv, MPI_THREAD_FUNNELED, scenarios, COUNT(scenarios));
}
