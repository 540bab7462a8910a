// Known uses of memory, on the last rank. Each scenario lasts about four seconds.
#define _GNU_SOURCE
#include <sys/mman.h>
#include <unistd.h>

#include "scenario.h"

enum { kMib = 1 << 20, kPauseUs = 20000, kLeakMibPerSecond = 20 };

static double begin_s;

static void* Take(size_t mib) {
  void* block = mmap(NULL, mib * kMib, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (block == MAP_FAILED) abort();
  return memset(block, 1, mib * kMib);
}

static double Elapsed(void) {
  if (begin_s == 0) begin_s = PMPI_Wtime() - 1e-9;
  return PMPI_Wtime() - begin_s;
}

// By the clock, so that the rate holds on a busy machine.
static void Grow(double until_s) {
  for (int taken = 0; Elapsed() < 4; usleep(kPauseUs)) {
    const double seconds = Elapsed() < until_s ? Elapsed() : until_s;
    for (; rank == size - 1 && taken < seconds * kLeakMibPerSecond; ++taken) Take(1);
  }
}

static void Leak(void) { Grow(4); }
static void Plateau(void) { Grow(2); }

static void Sawtooth(void) {
  while (Elapsed() < 4) {
    void* blocks[25];
    for (int at = 0; at < COUNT(blocks); ++at, usleep(kPauseUs)) blocks[at] = Take(2);
    for (int at = 0; at < COUNT(blocks); ++at) munmap(blocks[at], (size_t)2 * kMib);
  }
}

// Too brief for a reading to meet it.
static void Spike(void) {
  if (rank == size - 1) munmap(Take(100), (size_t)100 * kMib);
}

// It aborts at its `ulimit -v`.
static void Endless(void) {
  for (;; usleep(kPauseUs)) {
    if (rank == size - 1) Take(8);
  }
}

// Of each kind some are freed, some are made once and kept, and some pile up.
static void Objects(void) {
  MPI_Datatype type;
  MPI_Request request;
  MPI_Comm comm;
  for (int at = 0; at < 200; ++at) MPI_Type_contiguous(2, MPI_INT, &type);
  for (int step = 0; step < 300; ++step) {
    MPI_Type_vector(2, 1, 2, MPI_INT, &type);  // datatypes
    MPI_Datatype freed;
    MPI_Type_create_resized(type, 0, 64, &freed);
    MPI_Type_free(&freed);
    MPI_Comm_dup(MPI_COMM_WORLD, &comm);
    MPI_Comm_free(&comm);
    if (step % 2 == 0) MPI_Comm_dup(MPI_COMM_WORLD, &comm);  // communicators
    MPI_Send_init(&rank, 1, MPI_INT, rank, 2, MPI_COMM_WORLD, &request);
    MPI_Request_free(&request);
    MPI_Send_init(&rank, 1, MPI_INT, rank, 2, MPI_COMM_WORLD, &request);  // persistent
    int got = 0;
    MPI_Request sent;
    MPI_Irecv(&got, 1, MPI_INT, rank, 1, MPI_COMM_WORLD, &request);
    MPI_Isend(&rank, 1, MPI_INT, rank, 1, MPI_COMM_WORLD, &sent);  // requests
    MPI_Wait(&request, MPI_STATUS_IGNORE);
    if (rank == 0) MPI_Wait(&sent, MPI_STATUS_IGNORE);
  }
}

int main(int argc, char** argv) {
  const Scenario scenarios[] = {{"leak", Leak},   {"plateau", Plateau}, {"sawtooth", Sawtooth},
                                {"spike", Spike}, {"objects", Objects}, {"endless", Endless}};
  return RunScenario(argc, argv, MPI_THREAD_SINGLE, scenarios, COUNT(scenarios));
}
