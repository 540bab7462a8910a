// Every blocking collective, and every way to make a communicator.
#include "scenario.h"

static int out[64];
static int in[64];
static const int kCounts[] = {1, 2, 3, 4};
static const int kOffsets[] = {0, 8, 16, 24};
static const int kByteOffsets[] = {0, 32, 64, 96};

static void PrintReceived(void) {
  unsigned sum = 0;
  for (int i = 0; i < COUNT(in); ++i) sum = sum * 31 + (unsigned)in[i];
  printf("%d: %u\n", rank, sum);
}

// On three ranks, with root 1. Blocks are 2 ints, or r + 1 for rank r.
static void Plain(void) {
  const int own[] = {rank + 1, rank + 1, rank + 1};
  const MPI_Datatype types[] = {MPI_CHAR, MPI_SHORT, MPI_INT};
  const MPI_Datatype own_types[] = {types[rank], types[rank], types[rank]};
  for (int i = 0; i < COUNT(out); ++i) out[i] = 100 * rank + i;
  MPI_Barrier(WORLD);
  MPI_Bcast(out, 2, MPI_INT, 1, WORLD);
  MPI_Reduce(out, in, 2, MPI_INT, MPI_SUM, 1, WORLD);
  MPI_Allreduce(out, in, 2, MPI_INT, MPI_SUM, WORLD);
  MPI_Scan(out, in, 2, MPI_INT, MPI_SUM, WORLD);
  MPI_Exscan(out, in, 2, MPI_INT, MPI_SUM, WORLD);
  MPI_Reduce_scatter_block(out, in, 2, MPI_INT, MPI_SUM, WORLD);
  MPI_Reduce_scatter(out, in, kCounts, MPI_INT, MPI_SUM, WORLD);
  MPI_Gather(out, 2, MPI_INT, in, 2, MPI_INT, 1, WORLD);
  MPI_Gatherv(out, rank + 1, MPI_INT, in, kCounts, kOffsets, MPI_INT, 1, WORLD);
  MPI_Scatter(out, 2, MPI_INT, in, 2, MPI_INT, 1, WORLD);
  MPI_Scatterv(out, kCounts, kOffsets, MPI_INT, in, rank + 1, MPI_INT, 1, WORLD);
  MPI_Allgather(out, 2, MPI_INT, in, 2, MPI_INT, WORLD);
  MPI_Allgatherv(out, rank + 1, MPI_INT, in, kCounts, kOffsets, MPI_INT, WORLD);
  MPI_Alltoall(out, 2, MPI_INT, in, 2, MPI_INT, WORLD);
  MPI_Alltoallv(out, kCounts, kOffsets, MPI_INT, in, own, kOffsets, MPI_INT, WORLD);
  MPI_Alltoallw(out, kCounts, kByteOffsets, types, in, own, kByteOffsets, own_types, WORLD);
  PrintReceived();
}

// The same sizes in place, with null or junk for every argument that MPI ignores.
static void InPlace(void) {
  const int twos[] = {2, 2, 2};
  const MPI_Datatype ints[] = {MPI_INT, MPI_INT, MPI_INT};
  const MPI_Datatype none = MPI_DATATYPE_NULL;
  for (int i = 0; i < COUNT(in); ++i) in[i] = 100 * rank + i;
  if (rank == 1) {
    MPI_Gather(MPI_IN_PLACE, 77, none, in, 2, MPI_INT, 1, WORLD);
    MPI_Gatherv(MPI_IN_PLACE, 77, none, in, kCounts, kOffsets, MPI_INT, 1, WORLD);
    MPI_Scatter(in, 2, MPI_INT, MPI_IN_PLACE, 77, none, 1, WORLD);
    MPI_Scatterv(in, kCounts, kOffsets, MPI_INT, MPI_IN_PLACE, 77, none, 1, WORLD);
  } else {
    MPI_Gather(in, 2, MPI_INT, NULL, 77, none, 1, WORLD);
    MPI_Gatherv(in, rank + 1, MPI_INT, NULL, NULL, NULL, none, 1, WORLD);
    MPI_Scatter(NULL, 77, none, in, 2, MPI_INT, 1, WORLD);
    MPI_Scatterv(NULL, NULL, NULL, none, in, rank + 1, MPI_INT, 1, WORLD);
  }
  MPI_Allreduce(MPI_IN_PLACE, in, 2, MPI_INT, MPI_SUM, WORLD);
  MPI_Allgather(MPI_IN_PLACE, 77, none, in, 2, MPI_INT, WORLD);
  MPI_Allgatherv(MPI_IN_PLACE, 77, none, in, kCounts, kOffsets, MPI_INT, WORLD);
  MPI_Alltoall(MPI_IN_PLACE, 77, none, in, 2, MPI_INT, WORLD);
  MPI_Alltoallv(MPI_IN_PLACE, NULL, NULL, none, in, twos, kOffsets, MPI_INT, WORLD);
  MPI_Alltoallw(MPI_IN_PLACE, NULL, NULL, NULL, in, twos, kByteOffsets, ints, WORLD);
  PrintReceived();
}

// Rank 0 of `comm` sends its last rank `bytes`. Then the communicator is freed.
static void UseAndFree(MPI_Comm comm, int bytes) {
  if (comm == MPI_COMM_NULL) return;
  int own = 0;
  int members = 0;
  MPI_Comm_rank(comm, &own);
  MPI_Comm_size(comm, &members);
  MPI_Request request = MPI_REQUEST_NULL;
  if (own == members - 1) MPI_Irecv(in, 200, MPI_BYTE, MPI_ANY_SOURCE, 0, comm, &request);
  if (own == 0) MPI_Send(out, bytes, MPI_BYTE, members - 1, 0, comm);
  MPI_Comm_free(&comm);
  MPI_Wait(&request, MPI_STATUS_IGNORE);
}

// On four ranks. The nth way to make one carries messages of n bytes.
static void Communicators(void) {
  MPI_Comm comm;
  MPI_Comm_dup(WORLD, &comm);
  UseAndFree(comm, 1);
  MPI_Comm_dup_with_info(WORLD, MPI_INFO_NULL, &comm);
  UseAndFree(comm, 2);
  MPI_Request request;
  MPI_Comm_idup(WORLD, &comm, &request);
  MPI_Wait(&request, MPI_STATUS_IGNORE);
  UseAndFree(comm, 3);
  MPI_Comm_split(WORLD, rank % 2, -rank, &comm);
  UseAndFree(comm, 4);
  MPI_Comm_split(WORLD, rank == 0 ? MPI_UNDEFINED : 0, rank, &comm);
  UseAndFree(comm, 5);
  MPI_Comm_split_type(WORLD, MPI_COMM_TYPE_SHARED, -rank, MPI_INFO_NULL, &comm);
  UseAndFree(comm, 6);

  MPI_Group world;
  MPI_Group pair;
  MPI_Comm_group(WORLD, &world);
  MPI_Group_incl(world, 2, (const int[]){2, 1}, &pair);
  MPI_Comm_create(WORLD, pair, &comm);
  UseAndFree(comm, 7);
  if (rank == 1 || rank == 2) {
    MPI_Comm_create_group(WORLD, pair, 5, &comm);
    UseAndFree(comm, 8);
  }
  MPI_Group_free(&pair);
  MPI_Group_free(&world);

  MPI_Comm grid;
  MPI_Cart_create(WORLD, 2, (const int[]){2, 2}, (const int[]){0, 0}, 0, &grid);
  MPI_Cart_sub(grid, (const int[]){0, 1}, &comm);
  UseAndFree(grid, 9);
  UseAndFree(comm, 10);
  MPI_Graph_create(WORLD, 2, (const int[]){1, 2}, (const int[]){1, 0}, 0, &comm);
  UseAndFree(comm, 11);
  const int next = (rank + 1) % size;
  const int previous = (rank + size - 1) % size;
  const int one = 1;
  MPI_Dist_graph_create(WORLD, 1, &rank, &one, &next, &one, MPI_INFO_NULL, 0, &comm);
  UseAndFree(comm, 12);
  MPI_Dist_graph_create_adjacent(WORLD, 1, &previous, &one, 1, &next, &one, MPI_INFO_NULL, 0,
                                 &comm);
  UseAndFree(comm, 13);
}

// Rank 0 against the other three, which have made one more communicator than it has.
static void Inter(void) {
  MPI_Comm side;
  MPI_Comm inter;
  MPI_Comm other;
  MPI_Comm_split(WORLD, rank != 0, rank, &side);
  if (rank != 0) {
    MPI_Comm_dup(side, &other);
    MPI_Comm_free(&other);
  }
  MPI_Intercomm_create(side, 0, WORLD, rank == 0 ? 1 : 0, 9, &inter);
  if (rank == 0) MPI_Send(out, 1, MPI_BYTE, 2, 0, inter);
  if (rank == 3) MPI_Recv(in, 1, MPI_BYTE, 0, 0, inter, MPI_STATUS_IGNORE);

  const MPI_Datatype none = MPI_DATATYPE_NULL;
  if (rank == 0) MPI_Gather(NULL, 77, none, in, 2, MPI_INT, MPI_ROOT, inter);
  if (rank != 0) MPI_Gather(out, 2, MPI_INT, NULL, 77, none, 0, inter);
  MPI_Bcast(in, 2, MPI_INT, rank == 0 ? 1 : rank == 2 ? MPI_ROOT : MPI_PROC_NULL, inter);

  MPI_Intercomm_merge(inter, rank == 0, &other);
  UseAndFree(other, 2);
  MPI_Comm_disconnect(&inter);
  MPI_Comm_free(&side);
}

int main(int argc, char** argv) {
  const Scenario scenarios[] = {
      {"plain", Plain}, {"in-place", InPlace}, {"communicators", Communicators}, {"inter", Inter}};
  return RunScenario(argc, argv, MPI_THREAD_SINGLE, scenarios, COUNT(scenarios));
}
