// Starts parallel regions of two threads that do nothing, and prints as JSON what one takes.
// MPI is what wakes libprof, and EZTrace's module for libgomp aborts in a program that has it.
#include <mpi.h>
#include <omp.h>
#include <stdio.h>
#include <stdlib.h>

enum { kBlocks = 101, kRegionsInBlock = 2000 };

static int Compare(const void* left, const void* right) {
  return (*(const double*)left > *(const double*)right) -
         (*(const double*)left < *(const double*)right);
}

int main(void) {
  double seconds[kBlocks];
#ifdef WITH_MPI
  MPI_Init(NULL, NULL);
#endif
  for (int block = 0; block < kBlocks; ++block) {
    const double begin = omp_get_wtime();
    for (int region = 0; region < kRegionsInBlock; ++region) {
#pragma omp parallel num_threads(2)
      __asm__ volatile("");
    }
    seconds[block] = omp_get_wtime() - begin;
  }
  qsort(seconds, kBlocks, sizeof *seconds, Compare);
  printf("{\"region_ns\": %f}\n", seconds[kBlocks / 2] / kRegionsInBlock * 1e9);
#ifdef WITH_MPI
  MPI_Finalize();
#endif
  return 0;
}
