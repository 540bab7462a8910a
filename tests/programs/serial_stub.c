// With -DLIBRARY, a serial stand-in for MPI such as some codes ship. Otherwise a program that uses
// it.
#include <stdio.h>

int MPI_Init(int* argc, char*** argv);
int MPI_Allreduce(const void* in, void* out, int count, int type, int op, int comm);
int MPI_Finalize(void);

#ifdef LIBRARY
int MPI_Init(int* argc, char*** argv) { return argc == NULL || argv == NULL; }
int MPI_Allreduce(const void* in, void* out, int count, int type, int op, int comm) {
  *(int*)out = *(const int*)in;
  return count + type + op + comm;
}
int MPI_Finalize(void) { return 0; }
#else
int main(int argc, char** argv) {
  int value = 42;
  int sum = 0;
  MPI_Init(&argc, &argv);
  const int code = MPI_Allreduce(&value, &sum, 1, 2, 3, 4);
  printf("%d %d\n", sum, code);
  return MPI_Finalize();
}
#endif
