// Starts parallel regions of two threads that do nothing, and prints as JSON what one takes.
#include <mpi.h>
#include <stdio.h>
#include <stdlib.h>

enum { kBlocks = 101, kRegionsInBlock = 2000 };

static int Compare(const void* left, const void* right) {
  return (*(const double*)left > *(const double*)right) -
         (*(const double*)left < *(const double*)right);
}

int main(void) {
  int provided = 0;
  double seconds[kBlocks];
  MPI_Init_thread(NULL, NULL, MPI_THREAD_FUNNELED, &provided);
  for (int block = 0; block < kBlocks; ++block) {
    const double begin = PMPI_Wtime();
    for (int region = 0; region < kRegionsInBlock; ++region) {
#pragma omp parallel num_threads(2)
      __asm__ volatile("");
    }
    seconds[block] = PMPI_Wtime() - begin;
  }
  qsort(seconds, kBlocks, sizeof *seconds, Compare);
  printf("{\"region_ns\": %f}\n", seconds[kBlocks / 2] / kRegionsInBlock * 1e9);
  return MPI_Finalize();
}
