// Each rank sends an array to its right neighbour, and then receives one from its left. MPI buffers
// a small array, so that works. It does not buffer a large one, and then every rank waits in its
// send for a receive that never comes.
//
//   exchange COUNT
#include <mpi.h>
#include <stdio.h>
#include <stdlib.h>

static void exchange(const double* out, double* in, int count, int left, int right) {
  MPI_Send(out, count, MPI_DOUBLE, right, 0, MPI_COMM_WORLD);
  MPI_Recv(in, count, MPI_DOUBLE, left, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
}

int main(int argc, char** argv) {
  MPI_Init(&argc, &argv);
  int rank = 0;
  int size = 0;
  MPI_Comm_rank(MPI_COMM_WORLD, &rank);
  MPI_Comm_size(MPI_COMM_WORLD, &size);
  const int count = argc > 1 ? atoi(argv[1]) : 10;
  double* arrays = calloc(2 * (size_t)count, sizeof *arrays);
  exchange(arrays, arrays + count, count, (rank + size - 1) % size, (rank + 1) % size);
  if (rank == 0) printf("exchanged %d numbers\n", count);
  free(arrays);
  return MPI_Finalize();
}
