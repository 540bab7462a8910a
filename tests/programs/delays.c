// Steps with a planted delay. Tests find the lines by the comments at their ends.
#define _GNU_SOURCE
#include <nvtx3/nvToolsExt.h>
#include <time.h>
#include <unistd.h>

#include "scenario.h"

enum { kSteps = 20, kWorkUs = 10000, kDelayUs = 30000 };

static double delayed_s;

// A busy machine makes it longer, so each rank prints how long it really was.
static void Delay(void) {
  const double begin = PMPI_Wtime();
  usleep(kDelayUs);
  delayed_s += PMPI_Wtime() - begin;
}

// In nanoseconds of CPU time, which samples go by.
static inline __attribute__((always_inline)) void Burn(long ns) {
  struct timespec now;
  clock_gettime(CLOCK_THREAD_CPUTIME_ID, &now);
  const long until = now.tv_sec * 1000000000L + now.tv_nsec + ns;
  while (now.tv_sec * 1000000000L + now.tv_nsec < until) {
    for (volatile int spin = 0; spin < 50000; ++spin) continue;
    clock_gettime(CLOCK_THREAD_CPUTIME_ID, &now);
  }
}

static void CommonWork(void) { Burn(2000L * kWorkUs); }
static void PlantedWork(void) { Burn(1000L * kWorkUs); }

static void Meet(void) {
  int value = 0;
  MPI_Allreduce(MPI_IN_PLACE, &value, 1, MPI_INT, MPI_SUM, WORLD);  // meet
}

static void Balanced(int step) {
  (void)step;
  usleep(kWorkUs + kDelayUs);
  Meet();
}

static void SlowRank(int step) {
  (void)step;
  usleep(kWorkUs);
  if (rank == size - 1) Delay();
  Meet();
}

static void Moving(int step) {
  usleep(kWorkUs);
  if (rank == 1 + step % 2) Delay();
  Meet();
}

// From the last rank down to the first.
static void Chain(int step) {
  if (rank == size - 1) {
    Delay();
    MPI_Send(&step, 1, MPI_INT, rank - 1, 0, WORLD);  // head
  } else {
    MPI_Recv(&step, 1, MPI_INT, rank + 1, 0, WORLD, MPI_STATUS_IGNORE);
    if (rank != 0) MPI_Send(&step, 1, MPI_INT, rank - 1, 0, WORLD);
  }
  usleep(kWorkUs);
}

static void LateRoot(int step) {
  usleep(kWorkUs);
  if (rank == 1) Delay();
  MPI_Bcast(&step, 1, MPI_INT, 1, WORLD);  // root
}

static void Computing(int step) {
  (void)step;
  CommonWork();
  if (rank == 1) PlantedWork();
  Meet();
}

// The first step is slow on all ranks, and so is the twelfth.
static void Uneven(int step) {
  usleep(step == 0 || step == 11 ? 30 * kWorkUs : kWorkUs);
  Meet();
}

// Rank 1 is late once, for a hundredth of the run, and the calls soon pass a small size limit.
static void RunHiccup(void) {
  Meet();
  if (rank == 1) Delay();
  for (int step = 0; step < 300; ++step) {
    Meet();
    for (int call = 0; call < 20000; ++call) MPI_Send(&step, 1, MPI_INT, MPI_PROC_NULL, 0, WORLD);
    usleep(kWorkUs);
  }
}

static void Loop(void (*one_step)(int)) {
  MPI_Barrier(WORLD);
  for (int step = 0; step < kSteps; ++step) {
    if (*argument != '\0') nvtxRangePushA(argument);
    one_step(step);  // loop
    if (*argument != '\0') nvtxRangePop();
  }
  printf("%d %f\n", rank, delayed_s);
}

static void RunBalanced(void) { Loop(Balanced); }
static void RunSlowRank(void) { Loop(SlowRank); }
static void RunMoving(void) { Loop(Moving); }
static void RunChain(void) { Loop(Chain); }
static void RunLateRoot(void) { Loop(LateRoot); }
static void RunComputing(void) { Loop(Computing); }
static void RunUneven(void) { Loop(Uneven); }
static void Nothing(void) {}

// A second argument names a range around each step.
int main(int argc, char** argv) {
  const Scenario scenarios[] = {{"balanced", RunBalanced},  {"slow-rank", RunSlowRank},
                                {"moving", RunMoving},      {"chain", RunChain},
                                {"late-root", RunLateRoot}, {"computing", RunComputing},
                                {"uneven", RunUneven},      {"one-step", Meet},
                                {"nothing", Nothing},       {"hiccup", RunHiccup}};
  return RunScenario(argc, argv, MPI_THREAD_SINGLE, scenarios, COUNT(scenarios));
}
