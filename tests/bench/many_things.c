// Leaves traces whose reading could cost more than in proportion to N. It takes two ranks.
//
//   many_things threads N    each of N exchanges has a thread of its own
//   many_things receives N   is killed with N wildcard receives open, on the wrong communicator

#include <mpi.h>
#include <pthread.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

static int rank;

static void* Exchange(void* result) {
  int value = rank;
  for (int round = 0; round < 5; ++round)
    MPI_Sendrecv_replace(&value, 1, MPI_INT, 1 - rank, 0, 1 - rank, 0, MPI_COMM_WORLD,
                         MPI_STATUS_IGNORE);
  return result;
}

static void Hang(int count) {
  MPI_Request* requests = calloc(count, sizeof(MPI_Request));
  for (int tag = 0; tag < count && rank == 1; ++tag)
    MPI_Isend(NULL, 0, MPI_INT, 0, tag, MPI_COMM_WORLD, &requests[tag]);
  MPI_Comm wrong = MPI_COMM_NULL;
  MPI_Comm_dup(MPI_COMM_WORLD, &wrong);
  alarm(2);
  if (rank == 1) pause();
  for (int tag = 0; tag < count; ++tag)
    MPI_Irecv(NULL, 0, MPI_INT, MPI_ANY_SOURCE, tag, wrong, &requests[tag]);
  MPI_Waitall(count, requests, MPI_STATUSES_IGNORE);
  free(requests);
}

int main(int argc, char** argv) {
  int level = 0;
  MPI_Init_thread(&argc, &argv, MPI_THREAD_MULTIPLE, &level);
  MPI_Comm_rank(MPI_COMM_WORLD, &rank);
  const int count = atoi(argv[2]);
  if (strcmp(argv[1], "receives") == 0) Hang(count);
  for (int made = 0; made < count; ++made) {
    pthread_t thread = 0;
    pthread_create(&thread, NULL, Exchange, NULL);
    pthread_join(thread, NULL);
  }
  return MPI_Finalize();
}
