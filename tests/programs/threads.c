// Threads that call MPI at once.
#include <pthread.h>
#include <sched.h>
#include <stdint.h>

#include "scenario.h"

enum { kThreads = 4, kRounds = 20, kPairs = 50 };

static void RunThreads(void* (*work)(void*), int count) {
  pthread_t threads[kThreads];
  for (intptr_t i = 0; i < count; ++i)
    CHECK(pthread_create(&threads[i], NULL, work, (void*)i) == 0);
  for (int i = 0; i < count; ++i) pthread_join(threads[i], NULL);
}

// Every pair has a tag of its own, and as many bytes as its thread's number.
static void* PollPairs(void* number) {
  const int thread = (int)(intptr_t)number;
  for (int round = 0; round < kRounds; ++round) {
    MPI_Request requests[2 * kPairs];
    char data[2 * kPairs][kThreads] = {{0}};
    for (int i = 0; i < kPairs; ++i) {
      const int tag = (thread * kRounds + round) * kPairs + i;
      MPI_Irecv(data[2 * i], kThreads, MPI_BYTE, 1 - rank, tag, WORLD, &requests[2 * i]);
      MPI_Isend(data[2 * i + 1], thread, MPI_BYTE, 1 - rank, tag, WORLD, &requests[2 * i + 1]);
    }
    for (int done = 0; !done; sched_yield()) {
      MPI_Testall(2 * kPairs, requests, &done, MPI_STATUSES_IGNORE);
    }
  }
  return NULL;
}

static void Pairs(void) { RunThreads(PollPairs, kThreads); }

static void* ShareChannel(void* unused) {
  for (int i = 0, value = 0; i < 500; ++i) {
    if (rank == 0) MPI_Send(&value, 1, MPI_INT, 1, 0, WORLD);
    if (rank == 1) MPI_Recv(&value, 1, MPI_INT, 0, 0, WORLD, MPI_STATUS_IGNORE);
  }
  return unused;
}

static void OneChannel(void) { RunThreads(ShareChannel, kThreads); }

static MPI_Request handed_over;

static void* WaitForHandedOver(void* unused) {
  MPI_Wait(&handed_over, MPI_STATUS_IGNORE);
  return unused;
}

// The main thread posts each request, and a new thread completes it.
static void HandOver(void) {
  for (int i = 0; i < 100; ++i) {
    char data[100] = {0};
    if (rank == 0) MPI_Isend(data, i, MPI_BYTE, 1, 0, WORLD, &handed_over);
    if (rank == 1) MPI_Irecv(data, 100, MPI_BYTE, 0, 0, WORLD, &handed_over);
    RunThreads(WaitForHandedOver, 1);
  }
}

int main(int argc, char** argv) {
  const Scenario scenarios[] = {
      {"pairs", Pairs}, {"one-channel", OneChannel}, {"hand-over", HandOver}};
  return RunScenario(argc, argv, MPI_THREAD_MULTIPLE, scenarios, COUNT(scenarios));
}
