// A halo exchange: heat spreading around a ring, of which each rank has a stretch. Higher ranks
// have more cells, so the others wait for them.
#include <mpi.h>
#include <stdio.h>
#include <stdlib.h>

enum { kSteps = 200, kStepsPerCheck = 10, kCells = 100000 };

int main(int argc, char** argv) {
  MPI_Init(&argc, &argv);
  int rank = 0;
  int size = 0;
  MPI_Comm_rank(MPI_COMM_WORLD, &rank);
  MPI_Comm_size(MPI_COMM_WORLD, &size);
  const int left = (rank + size - 1) % size;
  const int right = (rank + 1) % size;

  const size_t cells = (size_t)kCells + (size_t)kCells * (size_t)rank / (size_t)size;
  double* now = calloc(cells + 2, sizeof *now);
  double* next = calloc(cells + 2, sizeof *next);
  if (rank == 0) now[1] = 1000;

  double heat = 0;
  for (int step = 1; step <= kSteps; ++step) {
    MPI_Request requests[4];
    MPI_Status statuses[4];
    MPI_Irecv(&now[0], 1, MPI_DOUBLE, left, 0, MPI_COMM_WORLD, &requests[0]);
    MPI_Irecv(&now[cells + 1], 1, MPI_DOUBLE, right, 1, MPI_COMM_WORLD, &requests[1]);
    MPI_Isend(&now[cells], 1, MPI_DOUBLE, right, 0, MPI_COMM_WORLD, &requests[2]);
    MPI_Isend(&now[1], 1, MPI_DOUBLE, left, 1, MPI_COMM_WORLD, &requests[3]);
    MPI_Waitall(4, requests, statuses);

    double own_heat = 0;
    for (size_t i = 1; i <= cells; ++i) {
      next[i] = now[i] + 0.25 * (now[i - 1] - 2 * now[i] + now[i + 1]);
      own_heat += next[i];
    }
    double* const old = now;
    now = next;
    next = old;
    if (step % kStepsPerCheck == 0) {
      MPI_Allreduce(&own_heat, &heat, 1, MPI_DOUBLE, MPI_SUM, MPI_COMM_WORLD);
    }
  }
  if (rank == 0) printf("heat after %d steps: %.3f\n", kSteps, heat);
  free(now);
  free(next);
  return MPI_Finalize();
}
