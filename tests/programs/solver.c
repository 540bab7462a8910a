// Steps with three regions. The argument is how much longer the last rank solves, in percent.
#define _GNU_SOURCE
#include <nvtx3/nvToolsExt.h>
#include <unistd.h>

#include "scenario.h"

enum { kSteps = 8, kAssembleUs = 8000, kSolveUs = 40000, kCompileUs = 30000 };

static void Work(const char* region, long us) {
  nvtxRangePushA(region);
  usleep((useconds_t)us);
  nvtxRangePop();
}

static void Solve(void) {
  const long percent = 100 + (rank == size - 1 ? strtol(argument, NULL, 10) : 0);
  Synchronise();
  for (int step = 0; step < kSteps; ++step) {
    int value = 0;
    nvtxRangePushA("iteration");
    Work("assemble", kAssembleUs + (step == 0 ? kCompileUs : 0));
    MPI_Barrier(WORLD);
    Work("solve", kSolveUs * percent / 100);
    nvtxRangePushA("exchange");
    MPI_Allreduce(MPI_IN_PLACE, &value, 1, MPI_INT, MPI_SUM, WORLD);  // after the solve
    nvtxRangePop();
    nvtxRangePop();
  }
}

static void Fail(void) { exit(7); }

int main(int argc, char** argv) {
  const Scenario scenarios[] = {{"solve", Solve}, {"fail", Fail}};
  return RunScenario(argc, argv, MPI_THREAD_SINGLE, scenarios, COUNT(scenarios));
}
