// What overhead.c and least_wrapper.c share: the MPI functions that are timed, and the counter.
#pragma once

#include <mpi.h>
#include <stdint.h>

#define MESSAGE int n, MPI_Datatype t, int p, int g, MPI_Comm c
#define REDUCTION const void *a, void *b, int n, MPI_Datatype t, MPI_Op o, MPI_Comm c

// Each has its name, its parameters and its arguments.
// clang-format off
#define FUNCTIONS(X)                                                                              \
  X(Send, (const void* a, MESSAGE), (a, n, t, p, g, c))                                           \
  X(Recv, (void* a, MESSAGE, MPI_Status* s), (a, n, t, p, g, c, s))                               \
  X(Isend, (const void* a, MESSAGE, MPI_Request* r), (a, n, t, p, g, c, r))                       \
  X(Irecv, (void* a, MESSAGE, MPI_Request* r), (a, n, t, p, g, c, r))                             \
  X(Sendrecv, (const void* a, int m, MPI_Datatype u, int q, int h, void* b, MESSAGE,              \
               MPI_Status* s), (a, m, u, q, h, b, n, t, p, g, c, s))                              \
  X(Startall, (int n, MPI_Request* r), (n, r))                                                    \
  X(Wait, (MPI_Request* r, MPI_Status* s), (r, s))                                                \
  X(Waitall, (int n, MPI_Request* r, MPI_Status* s), (n, r, s))                                   \
  X(Test, (MPI_Request* r, int* f, MPI_Status* s), (r, f, s))                                     \
  X(Testany, (int n, MPI_Request* r, int* i, int* f, MPI_Status* s), (n, r, i, f, s))             \
  X(Iprobe, (int p, int g, MPI_Comm c, int* f, MPI_Status* s), (p, g, c, f, s))                   \
  X(Allreduce, (REDUCTION), (a, b, n, t, o, c))                                                   \
  X(Iallreduce, (REDUCTION, MPI_Request* r), (a, b, n, t, o, c, r))                               \
  X(Alltoallv, (const void* a, const int* m, const int* d, MPI_Datatype u, void* b, const int* n, \
                const int* e, MPI_Datatype t, MPI_Comm c), (a, m, d, u, b, n, e, t, c))           \
  X(Type_contiguous, (int n, MPI_Datatype t, MPI_Datatype* u), (n, t, u))                         \
  X(Type_commit, (MPI_Datatype* t), (t))                                                          \
  X(Type_free, (MPI_Datatype* t), (t))
// clang-format on

static inline uint64_t Counter(void) {
#if defined(__x86_64__)
  return __builtin_ia32_rdtsc();
#else
  uint64_t ticks;
  __asm__ volatile("mrs %0, cntvct_el0" : "=r"(ticks));
  return ticks;
#endif
}
