// Runs the main of a shared library that it loads privately, as Python loads an extension. MPI then
// arrives late and outside the global scope. With DEEPBIND set, the library prefers its own
// dependencies' symbols to the preloaded ones.
#define _GNU_SOURCE
#include <dlfcn.h>
#include <stdio.h>
#include <stdlib.h>

int main(int argc, char** argv) {
  const int binding = getenv("DEEPBIND") != NULL ? RTLD_DEEPBIND : 0;
  void* plugin = argc > 1 ? dlopen(argv[1], RTLD_NOW | RTLD_LOCAL | binding) : NULL;
  if (plugin == NULL) {
    fprintf(stderr, "%s\n", dlerror());
    return 1;
  }
  int (*run)(int, char**) = (int (*)(int, char**))dlsym(plugin, "main");
  return run(argc - 1, argv + 1);
}
