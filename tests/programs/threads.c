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

static MPI_Comm shared_comm;
static MPI_Datatype shared_type;

static void* SendOnShared(void* unused) {
  const int data[4] = {0};
  MPI_Ssend(data, 1, shared_type, 0, 0, shared_comm);
  return unused;
}

// Rank 0 frees the type and the communicator of a send that another thread is in.
static void FreeInUse(void) {
  int data[4];
  MPI_Comm_split(WORLD, 0, -rank, &shared_comm);
  if (rank == 1) {
    MPI_Probe(1, 0, shared_comm, MPI_STATUS_IGNORE);
    Synchronise();
    Synchronise();
    MPI_Recv(data, 4, MPI_INT, 1, 0, shared_comm, MPI_STATUS_IGNORE);
    MPI_Comm_free(&shared_comm);
    return;
  }
  MPI_Type_contiguous(4, MPI_INT, &shared_type);
  MPI_Type_commit(&shared_type);
  pthread_t sender;
  CHECK(pthread_create(&sender, NULL, SendOnShared, NULL) == 0);
  Synchronise();
  MPI_Type_free(&shared_type);
  MPI_Comm_free(&shared_comm);
  Synchronise();
  pthread_join(sender, NULL);
}

// The thread has a cancellation pending while it fills many buffers.
static void* SendWhileCancelled(void* unused) {
  pthread_cancel(pthread_self());
  for (int i = 0; i < 100000; ++i) MPI_Send(NULL, 0, MPI_INT, MPI_PROC_NULL, 0, WORLD);
  pthread_testcancel();
  return unused;
}

static void Cancelled(void) { RunThreads(SendWhileCancelled, 1); }

static void* SendOnce(void* unused) {
  MPI_Send(NULL, 0, MPI_INT, MPI_PROC_NULL, 0, WORLD);
  return unused;
}

static void Thousands(void) {
  for (int i = 0; i < 5000; ++i) {
    pthread_t thread;
    CHECK(pthread_create(&thread, NULL, SendOnce, NULL) == 0 && pthread_join(thread, NULL) == 0);
  }
}

int main(int argc, char** argv) {
  const Scenario scenarios[] = {{"pairs", Pairs},         {"one-channel", OneChannel},
                                {"hand-over", HandOver},  {"free-in-use", FreeInUse},
                                {"thousands", Thousands}, {"cancelled", Cancelled}};
  return RunScenario(argc, argv, MPI_THREAD_MULTIPLE, scenarios, COUNT(scenarios));
}
