// Calls from known lines, for an optimised build. Tests find the lines by the comments at their
// ends. With arguments it loads each as a plugin, calls it and unloads it.
#include <dlfcn.h>
#include <mpi.h>
#include <stddef.h>

static volatile int calls;  // Counting after a call keeps it from becoming a jump.

#ifdef PLUGIN
void Plugin(void) {
#if PLUGIN == 1
  MPI_Barrier(MPI_COMM_SELF);  // first plugin
#else
  MPI_Barrier(MPI_COMM_SELF);  // second plugin
#endif
  ++calls;
}
#else

static inline __attribute__((always_inline)) void Inlined(void) {
  MPI_Barrier(MPI_COMM_WORLD);  // inlined
  ++calls;
}

#define CALLER(name, callee, by)                     \
  static __attribute__((noinline)) void name(void) { \
    callee();                                        \
    calls += (by);                                   \
  }

// Their frames are alike, so only the return addresses tell their paths apart.
CALLER(Helper, Inlined, 1)
CALLER(Left, Helper, 2)
CALLER(Right, Helper, 3)
CALLER(AboveLeft, Left, 4)
CALLER(AlsoAboveLeft, Left, 5)
CALLER(AboveRight, Right, 6)

int main(int argc, char** argv) {
  MPI_Init(NULL, NULL);
  for (int round = 0; round < 100; ++round) {
    AboveLeft();
    AlsoAboveLeft();
    if (round % 2 == 0) AboveRight();
  }
  for (int at = 1; at < argc; ++at) {
    void* plugin = dlopen(argv[at], RTLD_NOW);
    for (int round = 0; round < at; ++round) ((void (*)(void))dlsym(plugin, "Plugin"))();
    dlclose(plugin);
  }
  return MPI_Finalize();
}
#endif
