// The rest of MPI 3.1, on two ranks unless a scenario says otherwise.
#include "scenario.h"

static int out[256];
static int in[256];

// Three rounds of 4, 8 and 12 bytes on one channel, the last by an ordinary call. The communicator
// is freed while the last is open.
static void Persistent(void) {
  MPI_Comm comm;
  MPI_Comm_split(WORLD, 0, -rank, &comm);
  MPI_Request requests[3];
  for (int i = 0; i < 2; ++i) {
    if (rank == 0) MPI_Send_init(out, i + 1, MPI_INT, 0, 0, comm, &requests[i]);
    if (rank == 1)
      MPI_Recv_init(in + 8 * i, 8, MPI_INT, i ? MPI_ANY_SOURCE : 1, 0, comm, &requests[i]);
  }
  MPI_Waitall(2, requests, MPI_STATUSES_IGNORE);  // Inactive.
  for (int round = 0; round < 3; ++round) {
    if (round == 0) MPI_Startall(2, requests);
    for (int i = 0; round != 0 && i < 2; ++i) MPI_Start(&requests[i]);
    if (rank == 0) MPI_Isend(out, 3, MPI_INT, 0, 0, comm, &requests[2]);
    if (rank == 1) MPI_Irecv(in + 16, 8, MPI_INT, 1, 0, comm, &requests[2]);
    if (round == 2) MPI_Comm_free(&comm);
    for (int i = 2; i >= 0; --i) MPI_Wait(&requests[i], MPI_STATUS_IGNORE);
  }
  for (int i = 0; i < 2; ++i) MPI_Request_free(&requests[i]);
}

// Messages of 1, 2 and 3 bytes are matched in that order, and received in the reverse.
static void Matched(void) {
  for (int bytes = 1; rank == 0 && bytes <= 3; ++bytes) MPI_Send(out, bytes, MPI_BYTE, 1, 4, WORLD);
  if (rank == 0) return;
  MPI_Message first;
  MPI_Message second;
  MPI_Request request;
  MPI_Mprobe(MPI_ANY_SOURCE, MPI_ANY_TAG, WORLD, &first, MPI_STATUS_IGNORE);
  for (int found = 0; !found;) MPI_Improbe(0, 4, WORLD, &found, &second, MPI_STATUS_IGNORE);
  MPI_Recv(in, 9, MPI_BYTE, 0, 4, WORLD, MPI_STATUS_IGNORE);
  MPI_Imrecv(in, 9, MPI_BYTE, &second, &request);
  MPI_Wait(&request, MPI_STATUS_IGNORE);
  MPI_Mrecv(in, 9, MPI_BYTE, &first, MPI_STATUS_IGNORE);
  MPI_Mprobe(MPI_PROC_NULL, 0, WORLD, &first, MPI_STATUS_IGNORE);
  MPI_Mrecv(in, 9, MPI_BYTE, &first, MPI_STATUS_IGNORE);
}

// On one rank, to itself: 1 byte, which some libraries can cancel, and then 2.
static void CancelSend(void) {
  MPI_Request requests[2];
  MPI_Status status;
  int done = 0;
  int cancelled = 0;
  MPI_Issend(out, 1, MPI_BYTE, 0, 0, WORLD, &requests[0]);
  MPI_Cancel(&requests[0]);
  MPI_Test(&requests[0], &done, &status);
  if (done) MPI_Test_cancelled(&status, &cancelled);
  MPI_Isend(out, 2, MPI_BYTE, 0, 0, WORLD, &requests[1]);
  for (int i = cancelled; i < 2; ++i) MPI_Recv(in, 2, MPI_BYTE, 0, 0, WORLD, MPI_STATUS_IGNORE);
  MPI_Waitall(2, requests, MPI_STATUSES_IGNORE);
  printf("%d\n", cancelled);
}

// On three ranks: a ring, and a star in which rank 0 sends to the others.
static void Neighbours(void) {
  MPI_Comm ring;
  MPI_Comm star;
  MPI_Request requests[3];
  MPI_Cart_create(WORLD, 1, &size, (const int[]){1}, 0, &ring);
  MPI_Comm_set_name(ring, "first");
  MPI_Neighbor_allgather(out, 1, MPI_INT, in, 1, MPI_INT, ring);
  MPI_Comm_set_name(ring, "<ring>");
  const int ones[] = {1, 1};
  MPI_Dist_graph_create_adjacent(WORLD, rank != 0, (const int[]){0}, ones, rank == 0 ? 2 : 0,
                                 (const int[]){1, 2}, ones, MPI_INFO_NULL, 0, &star);
  MPI_Ineighbor_alltoall(out, 3, MPI_INT, in, 3, MPI_INT, star, &requests[0]);
  MPI_Iallreduce(out, in + 16, 2, MPI_INT, MPI_SUM, WORLD, &requests[1]);
  MPI_Igatherv(out, rank + 1, MPI_INT, in + 32, (const int[]){1, 2, 3}, (const int[]){0, 4, 8},
               MPI_INT, 2, WORLD, &requests[2]);
  for (int i = 0; i < 3; ++i) MPI_Wait(&requests[i], MPI_STATUS_IGNORE);
  MPI_Comm_free(&ring);
  MPI_Comm_free(&star);
}

// The window's ranks are the reverse of the world's, and its communicator is freed at once.
static void OneSided(void) {
  MPI_Comm comm;
  MPI_Win win;
  int* memory = NULL;
  MPI_Comm_split(WORLD, 0, -rank, &comm);
  MPI_Win_allocate(sizeof in, sizeof(int), MPI_INFO_NULL, comm, &memory, &win);
  MPI_Comm_free(&comm);
  MPI_Win_set_name(win, "halo");
  MPI_Win_fence(0, win);
  if (rank == 0) MPI_Put(out, 2, MPI_INT, 0, 0, 2, MPI_INT, win);
  if (rank == 0) MPI_Accumulate(out, 3, MPI_INT, 0, 8, 3, MPI_INT, MPI_SUM, win);
  MPI_Win_fence(0, win);
  if (rank == 0) {
    MPI_Request request;
    MPI_Win_lock(MPI_LOCK_SHARED, 0, 0, win);
    MPI_Get_accumulate(NULL, 0, MPI_DATATYPE_NULL, in, 4, MPI_INT, 0, 0, 4, MPI_INT, MPI_NO_OP,
                       win);
    MPI_Fetch_and_op(out, in + 8, MPI_INT, 0, 16, MPI_SUM, win);
    MPI_Rget(in + 16, 5, MPI_INT, 0, 0, 5, MPI_INT, win, &request);
    MPI_Wait(&request, MPI_STATUS_IGNORE);
    MPI_Win_unlock(0, win);
  }
  MPI_Win_free(&win);
}

// Each rank writes 40 bytes, and asks for 400 from its own offset on.
static void Files(void) {
  MPI_File file;
  MPI_Request request;
  MPI_File_open(WORLD, "my data.bin", MPI_MODE_CREATE | MPI_MODE_RDWR, MPI_INFO_NULL, &file);
  MPI_File_write_at_all(file, 40 * rank, out, 8, MPI_INT, MPI_STATUS_IGNORE);
  MPI_File_iwrite_at(file, 40 * rank + 32, out, 2, MPI_INT, &request);
  MPI_Wait(&request, MPI_STATUS_IGNORE);
  MPI_File_sync(file);
  Synchronise();
  MPI_File_read_at(file, 40 * rank, in, 100, MPI_INT, MPI_STATUS_IGNORE);
  MPI_File_close(&file);
}

// Messages of 1 to 30 bytes. Rank 0 is paused for those from 6 to 15, and rank 1 for 11 to 20.
static void Pause(void) {
  for (int bytes = 1; bytes <= 30; ++bytes) {
    if (bytes == 6 + 5 * rank) MPI_Pcontrol(0);
    if (bytes == 16 + 5 * rank) MPI_Pcontrol(1);
    if (rank == 0) MPI_Send(out, bytes, MPI_BYTE, 1, 0, WORLD);
    if (rank == 1) MPI_Recv(in, 30, MPI_BYTE, 0, 0, WORLD, MPI_STATUS_IGNORE);
  }
}

int main(int argc, char** argv) {
  const Scenario scenarios[] = {{"persistent", Persistent}, {"matched", Matched},
                                {"neighbours", Neighbours}, {"one-sided", OneSided},
                                {"files", Files},           {"pause", Pause},
                                {"cancel-send", CancelSend}};
  return RunScenario(argc, argv, MPI_THREAD_SINGLE, scenarios, COUNT(scenarios));
}
