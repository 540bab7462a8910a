// Sleeps, and prints as JSON the part of a core that its process used meanwhile, all for libprof.
#include <mpi.h>
#include <stdio.h>
#include <time.h>
#include <unistd.h>

enum { kSeconds = 5 };

static double CpuSeconds(void) {
  struct timespec time;
  clock_gettime(CLOCK_PROCESS_CPUTIME_ID, &time);
  return (double)time.tv_sec + (double)time.tv_nsec * 1e-9;
}

int main(void) {
  MPI_Init(NULL, NULL);
  const double before = CpuSeconds();
  sleep(kSeconds);
  printf("{\"cores\": %f}\n", (CpuSeconds() - before) / kSeconds);
  return MPI_Finalize();
}
