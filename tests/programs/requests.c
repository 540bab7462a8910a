// Requests that fail, and requests in great numbers.
#include "scenario.h"

enum { kForms = 8 };

// Ends one request or, with a form that can, waits for two of which the second cannot end yet.
static int End(int form, int count, MPI_Request* requests) {
  int flag = 0;
  int index = 0;
  int indices[2];
  int result = MPI_SUCCESS;
  if (form == 0) return MPI_Waitall(count, requests, MPI_STATUSES_IGNORE);
  if (form == 1) return MPI_Wait(requests, MPI_STATUS_IGNORE);
  if (form == 2) return MPI_Waitany(count, requests, &index, MPI_STATUS_IGNORE);
  if (form == 3) return MPI_Waitsome(count, requests, &index, indices, MPI_STATUSES_IGNORE);
  while (flag == 0 && result == MPI_SUCCESS) {
    if (form == 4) result = MPI_Testall(1, requests, &flag, MPI_STATUSES_IGNORE);
    if (form == 5) result = MPI_Test(requests, &flag, MPI_STATUS_IGNORE);
    if (form == 6) result = MPI_Testany(count, requests, &index, &flag, MPI_STATUS_IGNORE);
    if (form == 7) result = MPI_Testsome(count, requests, &flag, indices, MPI_STATUSES_IGNORE);
  }
  return result;
}

// Rank 0 ends a receive that its message was too long for, and says all that it can see of that.
static void Truncate(int form, int persistent, int count) {
  int data[3] = {0};
  MPI_Request requests[2] = {MPI_REQUEST_NULL, MPI_REQUEST_NULL};
  if (rank == 1) {
    MPI_Send(data, 2, MPI_INT, 0, 0, WORLD);
    Synchronise();
    if (count == 2) MPI_Send(data, 1, MPI_INT, 0, 1, WORLD);
    return;
  }
  MPI_Probe(1, 0, WORLD, MPI_STATUS_IGNORE);
  (persistent ? MPI_Recv_init : MPI_Irecv)(data, 1, MPI_INT, 1, 0, WORLD, &requests[0]);
  if (persistent) MPI_Start(&requests[0]);
  if (count == 2) MPI_Irecv(data + 2, 1, MPI_INT, 1, 1, WORLD, &requests[1]);
  int class = 0;
  MPI_Error_class(End(form, count, requests), &class);
  printf("form %d, persistent %d, of %d: error %d, freed %d\n", form, persistent, count, class,
         requests[0] == MPI_REQUEST_NULL);
  if (requests[0] != MPI_REQUEST_NULL) MPI_Request_free(&requests[0]);
  Synchronise();
  MPI_Wait(&requests[1], MPI_STATUS_IGNORE);
}

static void Failing(void) {
  MPI_Comm_set_errhandler(WORLD, MPI_ERRORS_RETURN);
  MPI_Comm_set_errhandler(MPI_COMM_SELF, MPI_ERRORS_RETURN);
  for (int form = 0; form < kForms; ++form) {
    for (int persistent = 0; persistent < 2; ++persistent) Truncate(form, persistent, 1);
  }
#ifdef OPEN_MPI  // The others wait for the second.
  for (int persistent = 0; persistent < 2; ++persistent) Truncate(0, persistent, 2);
#endif
}

static void Fatal(void) { Truncate(0, 0, 1); }

// Sends that are over at once share one handle, and so do receives from nobody.
static void Sharing(void) {
  enum { kCount = 20000, kRounds = 12 };
  static int in[kCount];
  static MPI_Request requests[3 * kCount];
  for (int round = 0; round < kRounds; ++round) {
    MPI_Request* next = requests;
    for (int i = 0; i < kCount; ++i) MPI_Irecv(in + i, 1, MPI_INT, rank, 0, WORLD, next++);
    for (int i = 0; i < kCount; ++i) MPI_Isend(&rank, 1, MPI_INT, rank, 0, WORLD, next++);
    for (int i = 0; i < kCount; ++i) MPI_Irecv(in, 1, MPI_INT, MPI_PROC_NULL, 0, WORLD, next++);
    MPI_Waitall(COUNT(requests), requests, MPI_STATUSES_IGNORE);
  }
}

int main(int argc, char** argv) {
  const Scenario scenarios[] = {{"failing", Failing}, {"fatal", Fatal}, {"sharing", Sharing}};
  return RunScenario(argc, argv, MPI_THREAD_SINGLE, scenarios, COUNT(scenarios));
}
