// Prints the nanoseconds that an NVTX push and pop take together, and that two clock reads do.
#include <nvtx3/nvToolsExt.h>
#include <stdio.h>
#include <time.h>
#include <x86intrin.h>

static double Now(void) {
  struct timespec time;
  clock_gettime(CLOCK_MONOTONIC, &time);
  return 1e9 * (double)time.tv_sec + (double)time.tv_nsec;
}

int main(void) {
  enum { kRanges = 2000000 };
  nvtxMarkA("start");
  const double start = Now();
  for (int i = 0; i < kRanges; ++i) {
    nvtxRangePushA("a range's name");
    nvtxRangePop();
  }
  const double middle = Now();
  for (int i = 0; i < 2 * kRanges; ++i) __rdtsc();
  printf("%f %f\n", (middle - start) / kRanges, (Now() - middle) / kRanges);
}
