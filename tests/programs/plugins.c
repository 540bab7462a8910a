// A program and its plugins, each of which may have an MPI of its own.
//
// With -DSTUB, a serial stand-in for MPI. With -DSOLVER, a plugin that uses one. With -DWORKER, a
// plugin that uses the real MPI. With -DPROGRAM, a program that follows its arguments: a plugin's
// path loads it, after "deep", "lazy" or "global" with those flags. "close" unloads the newest, and
// any other word calls the newest function of that name.
#include <dlfcn.h>
#include <stdio.h>
#include <string.h>

#if defined(STUB) || defined(SOLVER)
int MPI_Init(int* argc, char*** argv);
int MPI_Barrier(int comm);
int MPI_Finalize(void);
void mpi_barrier_(const int* comm, int* error);
#endif

#ifdef STUB
int MPI_Init(int* argc, char*** argv) { return argc == NULL && argv == NULL ? 1 : 0; }
int MPI_Barrier(int comm) { return comm; }
int MPI_Finalize(void) { return 300; }
void mpi_barrier_(const int* comm, int* error) { *error = *comm; }
#endif

#ifdef SOLVER
int Solve(void) {
  const int comm = 4000;
  int error = 0;
  mpi_barrier_(&comm, &error);
  return error + MPI_Init(NULL, NULL) + MPI_Barrier(20) + MPI_Finalize();
}
// Optimised, this is a jump, and the stub's caller seems to be the program.
int Jump(void) { return MPI_Finalize(); }
#endif

#ifdef WORKER
#include <mpi.h>
int Start(void) { return MPI_Init(NULL, NULL); }
int Meet(void) { return MPI_Barrier(MPI_COMM_WORLD); }
int Stop(void) { return MPI_Finalize(); }
#endif

#ifdef PROGRAM
int main(int argc, char** argv) {
  void* plugins[8];
  char line[512] = "";  // Printed whole, so that the lines of two ranks do not mix.
  int count = 0;
  for (int at = 1, flags = RTLD_NOW; at < argc; ++at) {
    if (strcmp(argv[at], "deep") == 0) {
      flags |= RTLD_DEEPBIND;
    } else if (strcmp(argv[at], "lazy") == 0) {
      flags ^= RTLD_NOW | RTLD_LAZY;
    } else if (strcmp(argv[at], "global") == 0) {
      flags |= RTLD_GLOBAL;
    } else if (strcmp(argv[at], "close") == 0) {
      dlclose(plugins[--count]);
    } else if (strchr(argv[at], '/') != NULL) {
      if ((plugins[count++] = dlopen(argv[at], flags)) == NULL) return puts(dlerror());
      flags = RTLD_NOW;
    } else {
      // One with a '.' before it is the program's own.
      void* function = argv[at][0] == '.' ? dlsym(RTLD_DEFAULT, argv[at] + 1) : NULL;
      for (int left = count; function == NULL; --left)
        function = dlsym(plugins[left - 1], argv[at]);
      const int result = ((int (*)(void))function)();
      snprintf(line + strlen(line), sizeof line - strlen(line), "%s %d;", argv[at], result);
    }
  }
  strcat(line, "\n");
  return fputs(line, stdout) < 0;
}
#endif
