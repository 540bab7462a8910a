// OpenMP regions of known efficiency, on two threads. Tests find the lines by the comments at their
// ends. Built as a library, it is a plugin whose entry is Uneven.
#include <omp.h>

#include "scenario.h"

enum { kSteps = 50 };

#define BURN(seconds)                                                              \
  for (const double until = omp_get_wtime() + (seconds); omp_get_wtime() < until;) \
    for (volatile int spin = 0; spin < 10000; ++spin) continue

static void Prepare(void) { BURN(0.006); }

// 14 of each step's 20 ms are work.
static void Serial(void) {
  for (int step = 0; step < kSteps; ++step) {
    Prepare();
#pragma omp parallel num_threads(2)  // even
    BURN(0.004);
    MPI_Barrier(WORLD);
  }
}

// The same, with a private array that is larger than the part of a stack that a sample copies.
static void LargeFrame(void) {
  for (int step = 0; step < kSteps; ++step) {
    Prepare();
#pragma omp parallel num_threads(2)
    {
      volatile char sums[100000];
      BURN(0.008);
      sums[0] = sums[1] = 0;
    }
  }
}

// 12 of 20.
void Uneven(void) {
  for (int step = 0; step < kSteps; ++step) {
#pragma omp parallel num_threads(2)  // uneven
    BURN(omp_get_thread_num() == 0 ? 0.002 : 0.010);
  }
}

// One at a time, and so 10 of 20, at a barrier and at a lock.
static void Turns(void) {
  for (int step = 0; step < kSteps; ++step) {
#pragma omp parallel num_threads(2)
    {
#pragma omp single
      BURN(0.004);
#pragma omp critical
      BURN(0.003);
    }
  }
}

// All of it is work, though it is done inside a barrier.
static void Tasks(void) {
#pragma omp parallel num_threads(2)
#pragma omp single
  for (int task = 0; task < 200; ++task) {
#pragma omp task
    BURN(0.004);
  }
}

// The main thread's time in MPI is in neither part.
static void Calling(void) {
#pragma omp parallel num_threads(2)
  {
    if (rank == 1) BURN(0.3);
#pragma omp master
    MPI_Barrier(WORLD);
  }
}

// Every way to start a team, with results to check.
static void Forms(void) {
  long sum = 0;
  static long values[1000];
  for (int round = 0; round < 20000; ++round) {
#pragma omp parallel num_threads(2) reduction(+ : sum)  // tiny
    sum += 1;
  }
#pragma omp parallel for num_threads(2) schedule(dynamic, 7)
  for (int at = 0; at < 1000; ++at) values[at] += at;
#pragma omp parallel for num_threads(2) schedule(runtime)
  for (int at = 0; at < 1000; ++at) values[at] += 1;
#pragma omp parallel sections num_threads(2)
  {
#pragma omp section
    values[0] += 5;
#pragma omp section
    values[1] += 6;
  }
#pragma omp parallel num_threads(2) reduction(task, + : sum)
  {
#pragma omp task in_reduction(+ : sum)
    sum += 100;
  }
#pragma omp parallel num_threads(2)
  {
#pragma omp single
#pragma omp taskloop grainsize(10)
    for (int at = 0; at < 1000; ++at) values[at] *= 2;
#pragma omp parallel num_threads(2)
#pragma omp atomic
    sum += 1;
  }
  for (int at = 0; at < 1000; ++at) sum += values[at];
  printf("%ld\n", sum);
}

int main(int argc, char** argv) {
  const Scenario scenarios[] = {{"serial", Serial},         {"uneven", Uneven},   {"turns", Turns},
                                {"tasks", Tasks},           {"calling", Calling}, {"forms", Forms},
                                {"large_frame", LargeFrame}};
  return RunScenario(argc, argv, MPI_THREAD_FUNNELED, scenarios, COUNT(scenarios));
}
