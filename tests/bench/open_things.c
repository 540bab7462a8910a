// Prints the seconds that each step takes with argv[1] requests or communicators open, as JSON.
#include <mpi.h>
#include <stdio.h>
#include <stdlib.h>

#define WORLD MPI_COMM_WORLD
#define TIMED(name, work)                              \
  do {                                                 \
    const double begin = MPI_Wtime();                  \
    work;                                              \
    printf(", \"%s\": %g", name, MPI_Wtime() - begin); \
  } while (0)

static int count;
static int* in;
static MPI_Request* requests;

static void PostReceives(void) {
  for (int i = 0; i < count; ++i) MPI_Irecv(in + i, 1, MPI_INT, 0, 0, WORLD, requests + i);
}

static void SendAll(void) {
  for (int i = 0; i < count; ++i) MPI_Send(&count, 1, MPI_INT, 0, 0, WORLD);
}

static void ManyCalls(void) {
  for (int i = 0; i < 2000000; ++i) MPI_Send(in, 0, MPI_INT, MPI_PROC_NULL, 0, WORLD);
}

static void OneAtATime(void) {
  for (int i = 0; i < 200000; ++i) {
    MPI_Recv_init(in, 1, MPI_INT, 0, 0, WORLD, requests);
    MPI_Request_free(requests);
  }
}

static void Duplicate(void) {
  MPI_Comm copy;
  for (int i = 0; i < 1000; ++i) MPI_Comm_dup(WORLD, &copy), MPI_Comm_free(&copy);
}

int main(int argc, char** argv) {
  MPI_Init(&argc, &argv);
  count = atoi(argv[1]);
  in = calloc(count, sizeof *in);
  requests = calloc(count, sizeof *requests);
  int index = 0;
  printf("{\"count\": %d", count);

  for (int i = 0; i < count; ++i) MPI_Recv_init(in + i, 1, MPI_INT, 0, 0, WORLD, requests + i);
  MPI_Startall(count, requests);
  SendAll();
  MPI_Waitall(count, requests, MPI_STATUSES_IGNORE);
  TIMED("Freeing each persistent request",
        for (int i = 0; i < count; ++i) MPI_Request_free(requests + i));
  TIMED("200,000 more made and freed, one at a time", OneAtATime());

  PostReceives();
  TIMED("2 million sends, with the receives open", ManyCalls());
  SendAll();
  TIMED("1,000 communicators made and freed, with them open", Duplicate());
  TIMED("Draining them by MPI_Waitany",
        for (int i = 0; i < count; ++i) MPI_Waitany(count, requests, &index, MPI_STATUS_IGNORE));
  puts("}");
  return MPI_Finalize();
}
