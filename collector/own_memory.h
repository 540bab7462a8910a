#pragma once

#include <sys/syscall.h>
#include <sys/uio.h>
#include <unistd.h>

#include <cstdint>

#include "collector/thread_id.h"

namespace libprof {

// Copies memory that another thread may free meanwhile: a bad address is an error, and no crash.
// Returns how many bytes could be read. It is safe in a signal handler, and may change errno.
inline size_t ReadOwnMemory(uintptr_t address, void* out, size_t bytes) noexcept {
  // Not the process's id, which has no memory once the main thread has left.
  const long self = CurrentThreadId();
  const iovec to{out, bytes};
  const iovec from{reinterpret_cast<void*>(address), bytes};
  const long got = syscall(SYS_process_vm_readv, self, &to, 1L, &from, 1L, 0L);
  return got > 0 ? static_cast<size_t>(got) : 0;
}

}  // namespace libprof
