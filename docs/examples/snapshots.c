// In every step rank 0 gathers a snapshot from all ranks, and never frees it.
//
//   snapshots STEPS
#include <mpi.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

enum { kBytes = 1 << 20, kStepMicroseconds = 20000 };

int main(int argc, char** argv) {
  MPI_Init(&argc, &argv);
  int rank = 0;
  int size = 0;
  MPI_Comm_rank(MPI_COMM_WORLD, &rank);
  MPI_Comm_size(MPI_COMM_WORLD, &size);
  const int steps = argc > 1 ? atoi(argv[1]) : 200;
  static char field[kBytes];
  for (int step = 0; step < steps; ++step) {
    usleep(kStepMicroseconds);  // This stands for the step's work.
    char* snapshot = rank == 0 ? malloc((size_t)size * kBytes) : field;
    if (!snapshot) MPI_Abort(MPI_COMM_WORLD, 1);
    MPI_Gather(field, kBytes, MPI_CHAR, snapshot, kBytes, MPI_CHAR, 0, MPI_COMM_WORLD);
  }
  if (rank == 0) printf("%d snapshots taken\n", steps);
  return MPI_Finalize();
}
