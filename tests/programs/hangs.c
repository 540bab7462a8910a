// Jobs that hang, and jobs that are only slow. Those that are slow go on once a file named "go"
// exists. With the argument "late", each first makes so many calls that its trace has a gap.
#include <pthread.h>
#include <signal.h>
#include <unistd.h>

#include "scenario.h"

enum { kLarge = 1 << 20 };  // No MPI buffers this many ints.
static int data[kLarge];
static int result;

static void AwaitGo(void) {
  while (access("go", F_OK) != 0) usleep(10000);
}

static void Compute(double seconds) {
  for (const double end = PMPI_Wtime() + seconds; PMPI_Wtime() < end;) {
  }
}

static void Receive(int from, int tag, MPI_Comm comm) {
  MPI_Recv(data, 1, MPI_INT, from, tag, comm, MPI_STATUS_IGNORE);  // receive
}

static void Send(int to, int tag, MPI_Comm comm) { MPI_Send(&rank, 1, MPI_INT, to, tag, comm); }

static void Reduce(MPI_Comm comm) { MPI_Allreduce(&rank, &result, 1, MPI_INT, MPI_SUM, comm); }

static void ManyCalls(void) {
  for (int i = 0; i < 300000; ++i) Send(MPI_PROC_NULL, 0, MPI_COMM_SELF);
}

// Messages and collectives that all match, on the channels that the scenarios then use.
static void Prelude(MPI_Comm comm) {
  for (int i = 0; i < 3; ++i) {
    MPI_Sendrecv(&rank, 1, MPI_INT, (rank + 1) % size, 5, data, 1, MPI_INT,
                 (rank + size - 1) % size, 5, comm, MPI_STATUS_IGNORE);
    Reduce(comm);
  }
  if (strcmp(argument, "late") == 0) ManyCalls();
  Synchronise();
}

static MPI_Comm Named(MPI_Comm comm, const char* name) {
  MPI_Comm_set_name(comm, name);
  return comm;
}

static void Ring(void) {
  Prelude(WORLD);
  Receive((rank + size - 1) % size, 5, WORLD);
}

// Ranks 0 and 1 are at fault, and the others only wait for them.
static void Sends(void) {
  Prelude(WORLD);
  if (rank < 2) MPI_Send(data, kLarge, MPI_INT, 1 - rank, 5, WORLD);
  MPI_Barrier(WORLD);
}

// In a communicator whose ranks are the other way round.
static void Reversed(void) {
  MPI_Comm comm;
  MPI_Comm_split(WORLD, 0, -rank, &comm);
  Named(comm, "reversed");
  Prelude(WORLD);
  if (rank == 0) AwaitGo();
  if (rank != 0) Receive(rank == 1 ? size - 3 : size - 2, 7, comm);
}

static void Waitall(void) {
  Prelude(WORLD);
  MPI_Request requests[4];
  MPI_Irecv(data, 1, MPI_INT, 1 - rank, 1, WORLD, &requests[0]);
  MPI_Irecv(data + 1, 1, MPI_INT, 1 - rank, 2, WORLD, &requests[1]);
  MPI_Irecv(data + 2, 1, MPI_INT, 1 - rank, 3, WORLD, &requests[2]);
  MPI_Isend(&rank, 1, MPI_INT, 1 - rank, 3, WORLD, &requests[3]);
  MPI_Waitall(3, requests + 1, MPI_STATUSES_IGNORE);
}

static void Sendrecv(void) {
  Prelude(WORLD);
  MPI_Sendrecv(&rank, 1, MPI_INT, 1 - rank, 8, data, 1, MPI_INT, 1 - rank, 9, WORLD,
               MPI_STATUS_IGNORE);
}

// One spins on a test, and the other sleeps between probes.
static void Polls(void) {
  Prelude(WORLD);
  MPI_Request untested;
  MPI_Request request;
  if (rank == 0) MPI_Irecv(data + 1, 1, MPI_INT, 1, 3, WORLD, &untested);
  if (rank == 0) MPI_Irecv(data, 1, MPI_INT, 1, 4, WORLD, &request);
  for (int done = 0; !done && rank == 0;) MPI_Test(&request, &done, MPI_STATUS_IGNORE);
  for (int done = 0; !done; usleep(1000)) MPI_Iprobe(0, 6, WORLD, &done, MPI_STATUS_IGNORE);
}

static void Absent(void) {
  Prelude(WORLD);
  if (rank == 0) Send(size - 1, 1, WORLD);
  if (rank == size - 1) {
    Receive(0, 1, WORLD);
    AwaitGo();
  }
  Reduce(WORLD);
}

static void Order(void) {
  Prelude(WORLD);
  if (rank == 1) MPI_Barrier(WORLD);
  Reduce(WORLD);
  if (rank != 1) MPI_Barrier(WORLD);
}

// The same, on two communicators, and with the nonblocking form.
static void Crossed(void) {
  MPI_Comm comms[2];
  for (int i = 0; i < 2; ++i) MPI_Comm_dup(WORLD, &comms[i]);
  Prelude(WORLD);
  MPI_Request request;
  MPI_Ibarrier(comms[rank % 2], &request);
  MPI_Wait(&request, MPI_STATUS_IGNORE);
}

static void Finalized(void) {
  Prelude(WORLD);
  if (rank == 0) Receive(1, 5, WORLD);
}

static void Dies(void) {
  Prelude(WORLD);
  if (rank != 1) Receive(1, 7, WORLD);
  usleep(300000);
  if (strcmp(argument, "abort") == 0) MPI_Abort(WORLD, 3);
  if (strcmp(argument, "exit") == 0) exit(3);
  raise(SIGKILL);
}

static void Tag(void) {
  Prelude(WORLD);
  if (rank == 0) Send(1, 42, WORLD);
  if (rank == 0) AwaitGo();
  Receive(0, 24, WORLD);
}

static void OtherCommunicator(void) {
  MPI_Comm copy;
  MPI_Comm_dup(WORLD, &copy);
  Named(copy, "copy");
  Prelude(WORLD);
  if (rank == 0) MPI_Ssend(&rank, 1, MPI_INT, 1, 5, copy);
  Receive(0, 5, WORLD);
}

// Rank 0 takes a message from anybody, and rank 1 waits for it. Rank 2 frees both in the end.
static void Wildcard(void) {
  Prelude(WORLD);
  if (rank == 2 && strcmp(argument, "stuck") == 0) Receive(0, 1, WORLD);
  for (int i = 0; i < 3; ++i) {
    if (rank == 2 && i == 2) AwaitGo();
    if (rank == 2) Send(0, 1, WORLD);
    if (rank == 0) Receive(MPI_ANY_SOURCE, 1, WORLD);
  }
  if (rank == 0) Send(1, 1, WORLD);
  if (rank == 1) Receive(0, 1, WORLD);
}

// Rank 0's first send went at once, though rank 1 takes it last. Only rank 2 holds things up.
static void Buffered(void) {
  Prelude(WORLD);
  if (rank == 0) {
    MPI_Request requests[2];
    MPI_Isend(&rank, 1, MPI_INT, 1, 1, WORLD, &requests[0]);
    MPI_Irecv(data, 1, MPI_INT, 2, 1, WORLD, &requests[1]);
    MPI_Waitall(2, requests, MPI_STATUSES_IGNORE);
    Send(1, 2, WORLD);
  }
  if (rank == 1) Receive(0, 2, WORLD);
  if (rank == 1) Receive(0, 1, WORLD);
  if (rank == 2) AwaitGo();
  if (rank == 2) Send(0, 1, WORLD);
}

// The same, for a receive whose message came before the gap.
static void Early(void) {
  MPI_Request requests[2];
  if (rank == 0) MPI_Irecv(data + 1, 1, MPI_INT, 1, 1, WORLD, &requests[0]);
  if (rank == 1) Send(0, 1, WORLD);
  Prelude(WORLD);
  if (rank == 0) {
    MPI_Irecv(data, 1, MPI_INT, 2, 1, WORLD, &requests[1]);
    MPI_Waitall(2, requests, MPI_STATUSES_IGNORE);
    Send(1, 2, WORLD);
  }
  if (rank == 1) Receive(0, 2, WORLD);
  if (rank == 2) AwaitGo();
  if (rank == 2) Send(0, 1, WORLD);
}

// Rank 2 holds rank 0 up, and rank 1 only seems to.
static void Seeming(void) {
  static char room[1024];
  MPI_Request requests[5];
  int count = 0;
  if (rank == 0) {
    MPI_Buffer_attach(room, sizeof room);
    MPI_Ibsend(&rank, 1, MPI_INT, 1, 3, WORLD, &requests[count++]);
    MPI_Irecv(data + 1, 1, MPI_INT, 1, MPI_ANY_TAG, WORLD, &requests[count++]);
    MPI_Irecv(data + 2, 1, MPI_INT, 1, 1, WORLD, &requests[count++]);
    MPI_Irecv(data + 3, 1, MPI_INT, 1, 9, WORLD, &requests[count]);
    MPI_Cancel(&requests[count++]);
    MPI_Irecv(data + 4, 1, MPI_INT, 2, 1, WORLD, &requests[count++]);
  }
  if (rank == 1) Send(0, 5, WORLD);
  if (rank == 1) Send(0, 1, WORLD);
  if (rank == 2) AwaitGo();
  if (rank == 2) Send(0, 1, WORLD);
  MPI_Waitall(count, requests, MPI_STATUSES_IGNORE);
  MPI_Barrier(WORLD);
  if (rank == 1) Receive(0, 3, WORLD);
}

// Rank 1's send is open, and a gap hides whether rank 0 has received it.
static void OpenSend(void) {
  MPI_Request request;
  if (rank == 1) MPI_Isend(&rank, 1, MPI_INT, 0, 1, WORLD, &request);
  if (rank == 0) Receive(1, 1, WORLD);
  if (rank == 0) ManyCalls();
  Receive(1 - rank, 1, WORLD);
}

// The same, where the gap hides the send too.
static void HiddenSend(void) {
  MPI_Request request;
  if (rank == 1) MPI_Isend(&rank, 1, MPI_INT, 0, 1, WORLD, &request);
  if (rank == 0) Receive(1, 1, WORLD);
  ManyCalls();
  Receive(1 - rank, 1, WORLD);
}

static int OnFree(MPI_Win window, int key, void* value, void* state) {
  (void)window, (void)key, (void)value, (void)state;
  AwaitGo();
  return MPI_SUCCESS;
}

// Rank 1 is still in MPI_Win_free when rank 0 has left it. Open MPI calls OnFree after its barrier.
static void SlowFree(void) {
  MPI_Win window;
  int key = 0;
  MPI_Win_create(data, sizeof *data, 1, MPI_INFO_NULL, WORLD, &window);
  MPI_Win_create_keyval(MPI_WIN_NULL_COPY_FN, OnFree, &key, NULL);
  if (rank == 1) MPI_Win_set_attr(window, key, NULL);
  MPI_Win_free(&window);
  MPI_Barrier(WORLD);
}

// Each of four ranks receives from the other one of the other half.
static void Between(void) {
  MPI_Comm half;
  MPI_Comm between;
  MPI_Comm_split(WORLD, rank / 2, rank, &half);
  MPI_Intercomm_create(half, 0, WORLD, rank < 2 ? 2 : 0, 0, &between);
  Prelude(WORLD);
  Receive(1 - rank % 2, 1, between);
}

static void ManyCommunicators(void) {
  MPI_Comm comms[100];
  for (int i = 0; i < COUNT(comms); ++i) MPI_Comm_dup(WORLD, &comms[i]);
  Prelude(WORLD);
  Receive(1 - rank, 1, comms[COUNT(comms) - 1]);
}

static void* ReceiveLate(void* unused) {
  usleep(300000);
  Receive(1 - rank, 1, WORLD);
  return unused;
}

static void MainLeaves(void) {
  pthread_t thread;
  CHECK(pthread_create(&thread, NULL, ReceiveLate, NULL) == 0);
  pthread_exit(NULL);
}

// The last copy of its buffer is of a chunk that is dropped afterwards.
static void Stale(void) {
  for (int i = 0; i < 12000; ++i) Send(MPI_PROC_NULL, 0, WORLD);
  usleep(1300000);
  for (int i = 0; i < 205000; ++i) Send(MPI_PROC_NULL, 0, WORLD);
  raise(SIGKILL);
}

// Rank 1 looks for a message now and then while it works.
static void Working(void) {
  Prelude(WORLD);
  if (rank == 0) Receive(1, 1, WORLD);
  for (int found = 0; rank == 1 && access("go", F_OK) != 0; Compute(0.002)) {
    MPI_Iprobe(0, 9, WORLD, &found, MPI_STATUS_IGNORE);
  }
  if (rank == 1) Send(0, 1, WORLD);
}

static void SlowStart(void) {
  Synchronise();
  if (rank == 1) usleep(400000);
  MPI_Barrier(WORLD);
  Prelude(WORLD);
}

static void* SendLate(void* unused) {
  Send(MPI_PROC_NULL, 0, WORLD);
  AwaitGo();
  Send(1 - rank, 1, WORLD);
  return unused;
}

static void Threads(void) {
  pthread_t thread;
  CHECK(pthread_create(&thread, NULL, SendLate, NULL) == 0);
  Receive(1 - rank, 1, WORLD);
  pthread_join(thread, NULL);
}

// Rank 1 listens for its workers while it waits for something that is not MPI's.
static void Listening(void) {
  if (rank == 0) Receive(1, 1, WORLD);
  for (int found = 0; rank == 1 && access("go", F_OK) != 0; usleep(20000)) {
    MPI_Iprobe(MPI_ANY_SOURCE, MPI_ANY_TAG, WORLD, &found, MPI_STATUS_IGNORE);
  }
  if (rank == 1) Send(0, 1, WORLD);
}

static void* SendOnGo(void* unused) {
  AwaitGo();
  Send(1 - rank, 1, WORLD);
  return unused;
}

// The thread that helps has made no call yet. Where MPI allows none at once, it cannot help.
static void SilentThreads(void) {
  pthread_t thread;
  CHECK(pthread_create(&thread, NULL, SendOnGo, NULL) == 0);
  Receive(1 - rank, 1, WORLD);
  pthread_join(thread, NULL);
}

static void ManyRequests(void) {
  MPI_Request requests[200];
  for (int i = 0; i < COUNT(requests); ++i)
    MPI_Irecv(data + i, 1, MPI_INT, 1 - rank, i, WORLD, &requests[i]);
  MPI_Waitany(COUNT(requests), requests, &result, MPI_STATUS_IGNORE);
}

int main(int argc, char** argv) {
  static const Scenario scenarios[] = {{"ring", Ring},
                                       {"sends", Sends},
                                       {"reversed", Reversed},
                                       {"waitall", Waitall},
                                       {"sendrecv", Sendrecv},
                                       {"polls", Polls},
                                       {"absent", Absent},
                                       {"order", Order},
                                       {"crossed", Crossed},
                                       {"finalized", Finalized},
                                       {"dies", Dies},
                                       {"tag", Tag},
                                       {"communicator", OtherCommunicator},
                                       {"wildcard", Wildcard},
                                       {"buffered", Buffered},
                                       {"early", Early},
                                       {"seeming", Seeming},
                                       {"slow-free", SlowFree},
                                       {"open-send", OpenSend},
                                       {"hidden-send", HiddenSend},
                                       {"between", Between},
                                       {"communicators", ManyCommunicators},
                                       {"threads-only", MainLeaves},
                                       {"stale", Stale},
                                       {"working", Working},
                                       {"threads", Threads},
                                       {"silent-threads", SilentThreads},
                                       {"silent-thread", SilentThreads},
                                       {"ring-of-threads", Ring},
                                       {"listening", Listening},
                                       {"many-requests", ManyRequests},
                                       {"slow-start", SlowStart}};
  const int threaded = argc > 1 && strstr(argv[1], "threads") != NULL;
  return RunScenario(argc, argv, threaded ? MPI_THREAD_MULTIPLE : MPI_THREAD_SINGLE, scenarios,
                     COUNT(scenarios));
}
