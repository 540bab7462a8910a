// Reads the clock in a loop and adds up the jumps in it: the time that interrupts and other threads
// took from this one. Two timed launches would differ by more than that. Rank 0 prints JSON.
#include <mpi.h>
#include <stdio.h>
#include <sys/resource.h>

static const double kSeconds = 2;
static const double kJumpSeconds = 5e-7;

int main(void) {
  int rank = 0;
  MPI_Init(NULL, NULL);
  MPI_Comm_rank(MPI_COMM_WORLD, &rank);
  const double begin = PMPI_Wtime();
  double stolen = 0;
  for (double last = begin; last < begin + kSeconds;) {
    const double now = PMPI_Wtime();
    if (now - last > kJumpSeconds) stolen += now - last;
    last = now;
  }
  MPI_Finalize();
  struct rusage usage;
  getrusage(RUSAGE_SELF, &usage);
  if (rank == 0)
    printf("{\"stolen\": %f, \"peak_kib\": %ld}\n", stolen / kSeconds, usage.ru_maxrss);
  return 0;
}
