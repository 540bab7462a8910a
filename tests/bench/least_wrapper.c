// The floor's work, done around real calls: a library to preload that reads the counter twice and
// stores that and the return address in a ring. No tracer that times each call can add less.
#include "functions.h"

static __attribute__((tls_model("initial-exec"))) _Thread_local struct {
  volatile uint64_t records[32][3];
  unsigned next;
} ring;

#define WRAP(name, parameters, arguments)                       \
  int MPI_##name parameters {                                   \
    const uint64_t begin = Counter();                           \
    const int result = PMPI_##name arguments;                   \
    const uint64_t end = Counter();                             \
    volatile uint64_t* record = ring.records[ring.next++ % 32]; \
    record[0] = begin;                                          \
    record[1] = end;                                            \
    record[2] = (uintptr_t)__builtin_return_address(0);         \
    return result;                                              \
  }
FUNCTIONS(WRAP)
