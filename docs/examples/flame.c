// A flame on a line of cells, of which each rank has a stretch. Only the left half burns, and a
// burning cell costs more than a cold one. So stretches of equal length are not equal work.
//
//   flame [even|balanced] [STEPS]
#include <mpi.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { kCells = 40000, kBurning = kCells / 2, kSweeps = 8, kBurningCost = 2 };

// The first cell of `rank`, such that all ranks have the same cost.
static int first_cell(int rank, int size, int burning_cost) {
  const long fire = (long)kBurning * burning_cost;
  const long cost = (fire + kCells - kBurning) * rank / size;
  return (int)(cost < fire ? cost / burning_cost : kBurning + cost - fire);
}

static void diffuse(double* heat, int cells) {
  for (int i = 1; i <= cells; ++i) {
    const double around = (heat[i - 1] + heat[i + 1]) / 2;
    for (int k = 0; k < kSweeps; ++k) heat[i] += (around - heat[i]) / (9 + heat[i]);
  }
}

static void burn(double* heat, int cells) {
  for (int i = 1; i <= cells; ++i) {
    const double fuel = heat[i - 1] + 1;
    for (int k = 0; k < kSweeps; ++k) heat[i] += (fuel - heat[i]) / (99 + heat[i]);
  }
}

int main(int argc, char** argv) {
  MPI_Init(&argc, &argv);
  int rank = 0;
  int size = 0;
  MPI_Comm_rank(MPI_COMM_WORLD, &rank);
  MPI_Comm_size(MPI_COMM_WORLD, &size);
  const int left = rank > 0 ? rank - 1 : MPI_PROC_NULL;
  const int right = rank < size - 1 ? rank + 1 : MPI_PROC_NULL;

  const int cost = argc > 1 && strcmp(argv[1], "balanced") == 0 ? kBurningCost : 1;
  const int steps = argc > 2 ? atoi(argv[2]) : 500;
  const int first = first_cell(rank, size, cost);
  const int cells = first_cell(rank + 1, size, cost) - first;
  const int burning = first + cells < kBurning ? cells : kBurning - first;
  double* heat = malloc((size_t)(cells + 2) * sizeof *heat);
  for (int i = 0; i < cells + 2; ++i) heat[i] = (first + i) % 7;

  for (int step = 0; step < steps; ++step) {
    MPI_Sendrecv(&heat[1], 1, MPI_DOUBLE, left, 0, &heat[cells + 1], 1, MPI_DOUBLE, right, 0,
                 MPI_COMM_WORLD, MPI_STATUS_IGNORE);
    MPI_Sendrecv(&heat[cells], 1, MPI_DOUBLE, right, 0, &heat[0], 1, MPI_DOUBLE, left, 0,
                 MPI_COMM_WORLD, MPI_STATUS_IGNORE);
    diffuse(heat, cells);
    burn(heat, burning);
  }
  if (rank == 0) printf("%d steps done\n", steps);
  free(heat);
  return MPI_Finalize();
}
