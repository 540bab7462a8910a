// Runs the main of a shared library that it loads privately, as Python loads an extension. MPI then
// arrives late and outside the global scope.
#include <dlfcn.h>
#include <stdio.h>

int main(int argc, char** argv) {
  void* plugin = argc > 1 ? dlopen(argv[1], RTLD_NOW | RTLD_LOCAL) : NULL;
  if (plugin == NULL) {
    fprintf(stderr, "%s\n", dlerror());
    return 1;
  }
  int (*run)(int, char**) = (int (*)(int, char**))dlsym(plugin, "main");
  return run(argc - 1, argv + 1);
}
