// Calls MPI from code in no module, as a JIT does, and writes the perf map that names it.
#include <mpi.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

enum { kPageBytes = 4096, kCodeBytes = 256 };

// It refers to nothing, so it can be moved.
static int Step(int (*barrier)(MPI_Comm), MPI_Comm communicator) {
  return barrier(communicator) + 1;
}

int main(void) {
  MPI_Init(NULL, NULL);
  char* code = mmap(NULL, kPageBytes, PROT_WRITE | PROT_EXEC, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  memcpy(code, (const void*)Step, kCodeBytes);
  __builtin___clear_cache(code, code + kCodeBytes);
  ((__typeof__(Step)*)code)(MPI_Barrier, MPI_COMM_WORLD);

  char name[32];
  snprintf(name, sizeof name, "perf-%d.map", getpid());
  FILE* map = fopen(name, "w");
  fprintf(map, "%lx %x julia_step_42\n", (unsigned long)code, kCodeBytes);
  fclose(map);
  return MPI_Finalize();
}
