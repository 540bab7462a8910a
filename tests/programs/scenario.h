// What the test programs share. Each runs the scenario that its first argument names.
#pragma once

#include <mpi.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define WORLD MPI_COMM_WORLD
#define COUNT(array) ((int)(sizeof(array) / sizeof *(array)))

#define CHECK(condition)                                              \
  do {                                                                \
    if (!(condition)) {                                               \
      fprintf(stderr, "%s:%d: %s\n", __FILE__, __LINE__, #condition); \
      exit(99);                                                       \
    }                                                                 \
  } while (0)

typedef struct {
  const char* name;
  void (*run)(void);
} Scenario;

static int rank;
static int size;
static const char* argument = "";  // The second, if there is one.

// Through PMPI, so that it is not in the trace.
static inline void Synchronise(void) { PMPI_Barrier(WORLD); }

static inline int RunScenario(int argc, char** argv, int level, const Scenario* scenarios,
                              int count) {
  int provided = 0;
  CHECK(argc > 1);
  if (argc > 2) argument = argv[2];
  if (level == MPI_THREAD_SINGLE) {
    MPI_Init(&argc, &argv);
  } else {
    MPI_Init_thread(&argc, &argv, level, &provided);
    CHECK(provided >= level);
  }
  MPI_Comm_rank(WORLD, &rank);
  MPI_Comm_size(WORLD, &size);
  static char line[BUFSIZ];  // Whole lines, so that those of two ranks do not mix.
  setvbuf(stdout, line, _IOLBF, sizeof line);
  int chosen = 0;
  while (chosen < count && strcmp(argv[1], scenarios[chosen].name) != 0) ++chosen;
  CHECK(chosen < count);
  scenarios[chosen].run();
  return MPI_Finalize();
}
