// Calls the MPI library that its argument names through a handle, where no preload is looked at.
#include <dlfcn.h>
#include <stddef.h>

int main(int argc, char** argv) {
  void* library = argc > 1 ? dlopen(argv[1], RTLD_NOW) : NULL;
  if (library == NULL) return 1;
  int (*init)(int*, char***) = NULL;
  int (*finalize)(void) = NULL;
  *(void**)&init = dlsym(library, "MPI_Init");
  *(void**)&finalize = dlsym(library, "MPI_Finalize");
  return init(&argc, &argv) != 0 || finalize() != 0;
}
