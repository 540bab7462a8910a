// Traffic between hosts. Each rank prints its variables, and the true time just before and just
// after its two calls of MPI_Comm_dup, from the kernel and so past any wrong clock.
#define _GNU_SOURCE
#include <mpi.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>

enum { kRounds = 100, kPauseUs = 5000 };

static double TrueTime(void) {
  struct timespec time;
  syscall(SYS_clock_gettime, CLOCK_MONOTONIC, &time);
  return (double)time.tv_sec + 1e-9 * (double)time.tv_nsec;
}

static void Mark(double* times) {
  MPI_Comm copy;
  times[0] = TrueTime();
  MPI_Comm_dup(MPI_COMM_SELF, &copy);
  times[1] = TrueTime();
  MPI_Comm_free(&copy);
}

static const char* Variable(const char* name) { return getenv(name) ? getenv(name) : ""; }

int main(int argc, char** argv) {
  MPI_Init(&argc, &argv);
  int rank = 0;
  int size = 0;
  MPI_Comm_rank(MPI_COMM_WORLD, &rank);
  MPI_Comm_size(MPI_COMM_WORLD, &size);
  const char* traffic = argc > 1 ? argv[1] : "none";

  double times[4] = {0};
  for (int round = 0; round < kRounds && strcmp(traffic, "none") != 0; ++round) {
    if (round == kRounds / 4) Mark(&times[0]);
    if (round == 3 * kRounds / 4) Mark(&times[2]);
    usleep(kPauseUs);
    int got = 0;
    if (strcmp(traffic, "collectives") == 0) {
      MPI_Allreduce(&rank, &got, 1, MPI_INT, MPI_SUM, MPI_COMM_WORLD);
      MPI_Bcast(&got, 1, MPI_INT, round % size, MPI_COMM_WORLD);
      continue;
    }
    for (int way = 1; way >= -1; way -= 2) {
      MPI_Sendrecv(&rank, 1, MPI_INT, (rank + size + way) % size, 0, &got, 1, MPI_INT,
                   (rank + size - way) % size, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
    }
  }
  printf(
      "{\"rank\": %d, \"marks\": [%.9f, %.9f, %.9f, %.9f], \"preload\": \"%s\", \"mine\": "
      "\"%s\"}\n",
      rank, times[0], times[1], times[2], times[3], Variable("LD_PRELOAD"), Variable("MINE"));
  return MPI_Finalize();
}
