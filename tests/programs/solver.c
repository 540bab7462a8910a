// Steps with three regions. The argument is how much longer the last rank solves, in percent.
#define _GNU_SOURCE
#include <nvtx3/nvToolsExt.h>
#include <unistd.h>

#include "scenario.h"

enum { kSteps = 6, kAssembleUs = 20000, kSolveUs = 120000, kCompileUs = 80000 };

// It keeps to a timetable, so that a busy machine's delays do not add up.
static void WorkUntil(const char* region, double end_s) {
  nvtxRangePushA(region);
  const double left_s = end_s - PMPI_Wtime();
  if (left_s > 0) usleep((useconds_t)(1e6 * left_s));
  nvtxRangePop();
}

static void Solve(void) {
  const double slowest_s = 1e-6 * kSolveUs * (1 + strtod(argument, NULL) / 100);
  double due_s = PMPI_Wtime();
  for (int step = 0; step < kSteps; ++step) {
    int value = 0;
    nvtxRangePushA("iteration");
    due_s += 1e-6 * (kAssembleUs + (step == 0 ? kCompileUs : 0));
    WorkUntil("assemble", due_s);
    MPI_Barrier(WORLD);
    WorkUntil("solve", due_s + (rank == size - 1 ? slowest_s : 1e-6 * kSolveUs));
    due_s += slowest_s;
    nvtxRangePushA("exchange");
    MPI_Allreduce(MPI_IN_PLACE, &value, 1, MPI_INT, MPI_SUM, WORLD);  // after the solve
    nvtxRangePop();
    nvtxRangePop();
  }
}

// With more calls than summary mode keeps.
static void SolveAndMeet(void) {
  Solve();
  for (int call = 0; call < 200000; ++call) MPI_Barrier(MPI_COMM_SELF);
}

static void Fail(void) { exit(7); }

int main(int argc, char** argv) {
  const Scenario scenarios[] = {{"solve", Solve}, {"many", SolveAndMeet}, {"fail", Fail}};
  return RunScenario(argc, argv, MPI_THREAD_SINGLE, scenarios, COUNT(scenarios));
}
