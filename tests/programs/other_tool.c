// Another PMPI tool, to preload beside ours. It counts MPI_Isend.
#include <mpi.h>
#include <stdio.h>

static int sends;

int MPI_Isend(const void* buf, int count, MPI_Datatype type, int dest, int tag, MPI_Comm comm,
              MPI_Request* request) {
  ++sends;
  return PMPI_Isend(buf, count, type, dest, tag, comm, request);
}

int MPI_Finalize(void) {
  fprintf(stderr, "the other tool saw %d sends\n", sends);
  return PMPI_Finalize();
}
