// Point-to-point scenarios. Messages on one channel differ in size, so that a wrong match shows.
#include <unistd.h>

#include "scenario.h"

static char out[1 << 16];
static char in[1 << 16];

enum { kForms = 8 };

// Completes one request with the given form of wait or test.
static void Complete(int form, MPI_Request request, int ignore) {
  MPI_Request pair[2] = {MPI_REQUEST_NULL, request};
  MPI_Status storage[2];
  MPI_Status* status = ignore ? MPI_STATUS_IGNORE : storage;
  MPI_Status* statuses = ignore ? MPI_STATUSES_IGNORE : storage;
  int done = 0;
  int indices[2];
  while (pair[1] != MPI_REQUEST_NULL) {
    if (form == 0) MPI_Wait(&pair[1], status);
    if (form == 1) MPI_Waitall(2, pair, statuses);
    if (form == 2) MPI_Waitany(2, pair, indices, status);
    if (form == 3) MPI_Waitsome(2, pair, &done, indices, statuses);
    if (form == 4) MPI_Test(&pair[1], &done, status);
    if (form == 5) MPI_Testall(2, pair, &done, statuses);
    if (form == 6) MPI_Testany(2, pair, indices, &done, status);
    if (form == 7) MPI_Testsome(2, pair, &done, indices, statuses);
  }
}

// Rank 0 sends tag n, of 10n bytes, with the nth kind of send. Rank 1 ends it with the nth form.
static void Forms(void) {
  MPI_Request requests[kForms];
  if (rank == 1) {
    for (int i = 0; i < kForms; ++i)
      MPI_Irecv(in + 100 * i, 100, MPI_BYTE, 0, i + 1, WORLD, &requests[i]);
    Synchronise();
    for (int i = 0; i < kForms; ++i) Complete(i, requests[i], 0);
    return;
  }
  static char buffer[4096];
  MPI_Buffer_attach(buffer, sizeof buffer);
  Synchronise();
  MPI_Send(out, 10, MPI_BYTE, 1, 1, WORLD);
  MPI_Bsend(out, 10, MPI_SHORT, 1, 2, WORLD);
  MPI_Ssend(out, 30, MPI_CHAR, 1, 3, WORLD);
  MPI_Rsend(out, 10, MPI_INT, 1, 4, WORLD);
  MPI_Isend(out, 50, MPI_BYTE, 1, 5, WORLD, &requests[0]);
  MPI_Ibsend(out, 60, MPI_BYTE, 1, 6, WORLD, &requests[1]);
  MPI_Issend(out, 70, MPI_BYTE, 1, 7, WORLD, &requests[2]);
  MPI_Irsend(out, 10, MPI_DOUBLE, 1, 8, WORLD, &requests[3]);
  MPI_Waitall(4, requests, MPI_STATUSES_IGNORE);
}

// Each other rank r sends rank 0 nine messages of tag 10 + r and r ints. It takes them with
// wildcards and no status, by MPI_Recv and by each form.
static void Wildcards(void) {
  for (int form = 0; form <= kForms; ++form) {
    if (rank != 0) MPI_Send(out, rank, MPI_INT, 0, 10 + rank, WORLD);
    for (int i = 1; rank == 0 && i < size; ++i) {
      MPI_Request request;
      if (form == kForms) {
        MPI_Recv(in, 100, MPI_INT, MPI_ANY_SOURCE, MPI_ANY_TAG, WORLD, MPI_STATUS_IGNORE);
      } else {
        MPI_Irecv(in, 100, MPI_INT, MPI_ANY_SOURCE, MPI_ANY_TAG, WORLD, &request);
        Complete(form, request, 1);
      }
    }
  }
}

// A chain with open ends: each rank passes 8 bytes up and 16 down.
static void Chain(void) {
  const int up = rank + 1 < size ? rank + 1 : MPI_PROC_NULL;
  const int down = rank > 0 ? rank - 1 : MPI_PROC_NULL;
  MPI_Sendrecv(out, 1, MPI_DOUBLE, up, 1, in, 4, MPI_DOUBLE, down, 1, WORLD, MPI_STATUS_IGNORE);
  MPI_Sendrecv_replace(out, 2, MPI_DOUBLE, down, 2, up, MPI_ANY_TAG, WORLD, MPI_STATUS_IGNORE);
}

// Five messages on one channel, of 1 to 5 bytes, which complete in the reverse of posting order.
// Two cancelled receives come first, one of them freed. One of the five is freed too.
static void Overtaking(void) {
  if (rank == 0) {
    Synchronise();
    for (int bytes = 1; bytes <= 5; ++bytes) MPI_Send(out, bytes, MPI_BYTE, 1, 7, WORLD);
    return;
  }
  MPI_Request requests[5];
  MPI_Irecv(in, 9, MPI_BYTE, MPI_ANY_SOURCE, 7, WORLD, &requests[0]);
  MPI_Cancel(&requests[0]);
  MPI_Request_free(&requests[0]);
  MPI_Irecv(in, 9, MPI_BYTE, 0, 7, WORLD, &requests[0]);
  MPI_Cancel(&requests[0]);
  MPI_Irecv(in + 10, 9, MPI_BYTE, MPI_ANY_SOURCE, MPI_ANY_TAG, WORLD, &requests[1]);
  MPI_Irecv(in + 20, 9, MPI_BYTE, 0, 7, WORLD, &requests[2]);
  MPI_Irecv(in + 30, 9, MPI_BYTE, 0, 7, WORLD, &requests[3]);
  MPI_Irecv(in + 40, 9, MPI_BYTE, MPI_ANY_SOURCE, 7, WORLD, &requests[4]);
  MPI_Request_free(&requests[3]);
  Synchronise();
  MPI_Recv(in + 50, 9, MPI_BYTE, 0, 7, WORLD, MPI_STATUS_IGNORE);
  for (int i = 4; i >= 0; --i) MPI_Wait(&requests[i], MPI_STATUS_IGNORE);
}

// Rank 1 polls from two places for a late message, and prints how often.
static void Polls(void) {
  if (rank == 0) {
    usleep(50000);
    MPI_Send(out, 3, MPI_INT, 1, 1, WORLD);
    MPI_Send(out, 5, MPI_INT, 1, 2, WORLD);
    return;
  }
  MPI_Request request;
  MPI_Irecv(in, 3, MPI_INT, 0, 1, WORLD, &request);
  long tests = 0;
  long probes = 0;
  for (int tested = 0, found = 0; !tested || !found; ++probes) {
    if (!tested && ++tests) MPI_Test(&request, &tested, MPI_STATUS_IGNORE);
    MPI_Iprobe(MPI_ANY_SOURCE, 2, WORLD, &found, MPI_STATUS_IGNORE);
  }
  MPI_Probe(0, MPI_ANY_TAG, WORLD, MPI_STATUS_IGNORE);
  MPI_Recv(in, 5, MPI_INT, 0, 2, WORLD, MPI_STATUS_IGNORE);
  printf("%ld %ld\n", tests, probes);
}

// One MPI_Waitall too large for a chunk. The small sends share a request handle.
static void Burst(void) {
  enum { kMessages = 20000 };
  static MPI_Request requests[kMessages];
  static char data[kMessages][16];
  if (rank == 0) Synchronise();
  for (int i = 0; i < kMessages; ++i) {
    if (rank == 0) MPI_Isend(data[i], i % 13, MPI_BYTE, 1, i, WORLD, &requests[i]);
    if (rank == 1) MPI_Irecv(data[i], 16, MPI_BYTE, 0, i, WORLD, &requests[i]);
  }
  if (rank == 1) Synchronise();
  MPI_Waitall(kMessages, requests, MPI_STATUSES_IGNORE);
}

// Many chunks of traffic on few channels. Each round's receives complete in a shuffled order, some
// by wildcard.
static void Shuffled(void) {
  enum { kWidth = 6 };
  const int rounds = *argument != 0 ? atoi(argument) : 6000;
  unsigned seed = 1 + (unsigned)rank;
  for (int round = 0; round < rounds; ++round) {
    MPI_Request requests[kWidth];
    for (int i = 0; i < kWidth; ++i) {
      const int source = rand_r(&seed) % 4 == 0 ? MPI_ANY_SOURCE : 1 - rank;
      MPI_Irecv(in + 128 * i, 128, MPI_BYTE, source, i % 2, WORLD, &requests[i]);
    }
    for (int i = 0; i < kWidth; ++i) {
      MPI_Send(out, (round * kWidth + i) % 101, MPI_BYTE, 1 - rank, i % 2, WORLD);
    }
    for (int left = kWidth; left > 0; --left) {
      const int chosen = rand_r(&seed) % left;
      MPI_Wait(&requests[chosen], MPI_STATUS_IGNORE);
      requests[chosen] = requests[left - 1];
    }
  }
}

// Each round has 100 tags that no earlier one had, which are received in the opposite order. Every
// other round is nonblocking on both sides.
static void ManyTags(void) {
  enum { kWidth = 100 };
  for (int round = 0; round < atoi(argument); ++round) {
    MPI_Request requests[kWidth];
    for (int i = 0; i < kWidth; ++i) {
      const int tag = round * kWidth + (rank == 0 ? i : kWidth - 1 - i);
      if (rank == 1) {
        MPI_Irecv(in + 8 * i, 8, MPI_BYTE, 0, tag, WORLD, &requests[i]);
      } else if (round % 2 == 0) {
        MPI_Isend(out, 1 + tag % 7, MPI_BYTE, 1, tag, WORLD, &requests[i]);
      } else {
        MPI_Send(out, 1 + tag % 7, MPI_BYTE, 1, tag, WORLD);
        requests[i] = MPI_REQUEST_NULL;
      }
    }
    MPI_Waitall(kWidth, requests, MPI_STATUSES_IGNORE);
    Synchronise();
    // A gap that both ranks have after the same message.
    if (round == atoi(argument) / 3 || round == atoi(argument) / 2)
      MPI_Pcontrol(round == atoi(argument) / 2);
  }
}

// Each rank tests for a message that never comes, as many times as the argument says.
static void Spin(void) {
  MPI_Request request;
  MPI_Irecv(in, 1, MPI_INT, rank, 0, WORLD, &request);
  const double begin = MPI_Wtime();
  for (int left = atoi(argument), done = 0; left > 0; --left)
    MPI_Test(&request, &done, MPI_STATUS_IGNORE);
  printf("%f\n", MPI_Wtime() - begin);
  usleep(100000);
  MPI_Cancel(&request);
  MPI_Wait(&request, MPI_STATUS_IGNORE);
}

// From one site, one element of a type of n ints, for n from 1 to 4. The handle is recycled.
static void Types(void) {
  for (volatile int ints = 1; ints <= 4; ++ints) {
    MPI_Datatype type;
    MPI_Type_contiguous(ints, MPI_INT, &type);
    MPI_Type_commit(&type);
    for (volatile int twice = 0; twice < 2; ++twice) {
      if (rank == 0) MPI_Send(out, 1, type, 1, 0, WORLD);
      if (rank == 1) MPI_Recv(in, 1, type, 0, 0, WORLD, MPI_STATUS_IGNORE);
    }
    MPI_Type_free(&type);
  }
}

// After 0.2 s in which rank 1 waits for one message, rank 0 sends it and another, which is received
// where no profiler sees.
static void Late(void) {
  Synchronise();
  if (rank == 1) MPI_Recv(in, 1, MPI_INT, 0, 1, WORLD, MPI_STATUS_IGNORE);
  if (rank == 1) PMPI_Recv(in, 1, MPI_INT, 0, 2, WORLD, MPI_STATUS_IGNORE);
  if (rank == 0) {
    usleep(200000);
    MPI_Send(out, 1, MPI_INT, 1, 2, WORLD);
    MPI_Send(out, 1, MPI_INT, 1, 1, WORLD);
  }
}

int main(int argc, char** argv) {
  const Scenario scenarios[] = {{"forms", Forms},       {"wildcards", Wildcards},
                                {"chain", Chain},       {"overtaking", Overtaking},
                                {"polls", Polls},       {"burst", Burst},
                                {"shuffled", Shuffled}, {"types", Types},
                                {"late", Late},         {"many-tags", ManyTags},
                                {"spin", Spin}};
  return RunScenario(argc, argv, MPI_THREAD_SINGLE, scenarios, COUNT(scenarios));
}
