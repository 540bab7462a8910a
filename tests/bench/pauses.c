// Prints the longest times of many cheap MPI calls on one rank, which hold every sealing of a
// buffer.
#include <mpi.h>
#include <stdio.h>
#include <stdlib.h>
#include <time.h>

enum { kCalls = 10000000, kKeptFromNs = 300 };

static long NowNs(void) {
  struct timespec time;
  clock_gettime(CLOCK_MONOTONIC, &time);
  return time.tv_sec * 1000000000L + time.tv_nsec;
}

static int Descending(const void* a, const void* b) {
  return (*(const long*)a < *(const long*)b) - (*(const long*)a > *(const long*)b);
}

int main(int argc, char** argv) {
  MPI_Init(&argc, &argv);
  long* slow = calloc(kCalls, sizeof *slow);
  size_t kept = 0;
  for (long call = 0, before = NowNs(); call < kCalls; ++call) {
    MPI_Barrier(MPI_COMM_SELF);
    const long after = NowNs();
    if (after - before >= kKeptFromNs) slow[kept++] = after - before;
    before = after;
  }
  qsort(slow, kept, sizeof *slow, Descending);
  printf("{\"99.99\": %ld, \"99.999\": %ld, \"max\": %ld}\n", slow[kCalls / 10000],
         slow[kCalls / 100000], slow[0]);
  return MPI_Finalize();
}
