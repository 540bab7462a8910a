// Reads the clock in a loop and adds up its jumps, which are the time that interrupts and other
// threads took from this one. Two timed launches would differ by more than that. Rank 0 prints JSON
// with the median of its windows, so that a burst of another guest's work does not count.
#include <mpi.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/resource.h>

enum { kWindows = 61 };
static const double kWindowSeconds = 0.2;
static const double kJumpSeconds = 5e-7;

static int Compare(const void* left, const void* right) {
  return (*(const double*)left > *(const double*)right) -
         (*(const double*)left < *(const double*)right);
}

int main(void) {
  int rank = 0;
  MPI_Init(NULL, NULL);
  MPI_Comm_rank(MPI_COMM_WORLD, &rank);
  double stolen[kWindows] = {0};
  for (int window = 0; window < kWindows; ++window) {
    const double begin = PMPI_Wtime();
    for (double last = begin; last < begin + kWindowSeconds;) {
      const double now = PMPI_Wtime();
      if (now - last > kJumpSeconds) stolen[window] += (now - last) / kWindowSeconds;
      last = now;
    }
  }
  MPI_Finalize();
  qsort(stolen, kWindows, sizeof *stolen, Compare);
  struct rusage usage;
  getrusage(RUSAGE_SELF, &usage);
  if (rank == 0)
    printf("{\"stolen\": %f, \"peak_kib\": %ld}\n", stolen[kWindows / 2], usage.ru_maxrss);
  return 0;
}
