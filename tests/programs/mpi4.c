// What MPI 4 added, on two ranks. Built against an older MPI, it only probes for it.
#include "scenario.h"

#if MPI_VERSION < 4 && OMPI_MAJOR_VERSION < 5

extern int MPI_Isendrecv(void) __attribute__((weak));

int main(int argc, char** argv) {
  MPI_Init(&argc, &argv);
  puts(MPI_Isendrecv == NULL ? "no MPI 4" : "found MPI_Isendrecv");
  return MPI_Finalize();
}

#else

static int out[64];
static int in[64];

static void Large(void) {
#if MPI_VERSION >= 4
  if (rank == 0) MPI_Send_c(out, 3, MPI_INT, 1, 0, WORLD);
  if (rank == 1) MPI_Recv(in, 9, MPI_INT, 0, 0, WORLD, MPI_STATUS_IGNORE);
  MPI_Allgatherv_c(out, rank + 1, MPI_INT, in, (const MPI_Count[]){1, 2}, (const MPI_Aint[]){0, 8},
                   MPI_INT, WORLD);
#else
  if (rank == 0) puts("no MPI 4");
#endif
}

static void Requests(void) {
  MPI_Request request;
  MPI_Isendrecv(out, 2, MPI_INT, 1 - rank, 1, in, 2, MPI_INT, 1 - rank, 1, WORLD, &request);
  MPI_Wait(&request, MPI_STATUS_IGNORE);

  MPI_Allreduce_init(out, in, 5, MPI_INT, MPI_SUM, WORLD, MPI_INFO_NULL, &request);
  for (int round = 0; round < 2; ++round) {
    MPI_Start(&request);
    MPI_Wait(&request, MPI_STATUS_IGNORE);
  }
  MPI_Request_free(&request);

  // An ordinary message of the same tag overtakes each partitioned one.
  if (rank == 0) MPI_Psend_init(out, 2, 3, MPI_INT, 1, 7, WORLD, MPI_INFO_NULL, &request);
  if (rank == 1) MPI_Precv_init(in, 2, 3, MPI_INT, 0, 7, WORLD, MPI_INFO_NULL, &request);
  for (int round = 0; round < 2; ++round) {
    if (rank == 0) MPI_Send(out, 1, MPI_INT, 1, 7, WORLD);
    MPI_Start(&request);
    if (rank == 0) MPI_Pready_range(0, 1, request);
    if (rank == 1) MPI_Recv(in + 32, 1, MPI_INT, 0, 7, WORLD, MPI_STATUS_IGNORE);
    MPI_Wait(&request, MPI_STATUS_IGNORE);
  }
  MPI_Request_free(&request);
}

// With no MPI_Init.
static int SessionOnly(void) {
  MPI_Session session;
  MPI_Group group;
  MPI_Comm comm;
  MPI_Session_init(MPI_INFO_NULL, MPI_ERRORS_ARE_FATAL, &session);
  MPI_Group_from_session_pset(session, "mpi://WORLD", &group);
  MPI_Comm_create_from_group(group, "test", MPI_INFO_NULL, MPI_ERRORS_ARE_FATAL, &comm);
  MPI_Group_free(&group);
  MPI_Comm_rank(comm, &rank);
  if (rank == 0) MPI_Send(out, 1, MPI_INT, 1, 0, comm);
  if (rank == 1) MPI_Recv(in, 1, MPI_INT, 0, 0, comm, MPI_STATUS_IGNORE);
  MPI_Comm_free(&comm);
  return MPI_Session_finalize(&session);
}

int main(int argc, char** argv) {
  if (argc > 1 && strcmp(argv[1], "session") == 0) return SessionOnly();
  const Scenario scenarios[] = {{"large", Large}, {"requests", Requests}};
  return RunScenario(argc, argv, MPI_THREAD_SINGLE, scenarios, COUNT(scenarios));
}

#endif
