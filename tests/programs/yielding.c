// Linked into the test programs. An MPICH rank that waits spins in UCX and never yields, so with
// more ranks than cores each message would cost a time slice. This yields once a wait has lasted.

#define _GNU_SOURCE
#include <dlfcn.h>
#include <sched.h>

enum { kPollsBeforeYield = 256 };

// The linker exports this from a program whose MPI imports it.
unsigned ucp_worker_progress(void* worker) {
  static _Thread_local unsigned idle_polls;
  static _Thread_local unsigned (*progress)(void*);
  if (!progress) *(void**)&progress = dlsym(RTLD_NEXT, "ucp_worker_progress");
  const unsigned events = progress(worker);
  idle_polls = events != 0 ? 0 : idle_polls + 1;
  if (idle_polls % kPollsBeforeYield == kPollsBeforeYield - 1) sched_yield();
  return events;
}
