#pragma once

#include <sys/syscall.h>
#include <unistd.h>

namespace libprof {

// The kernel's id of the calling thread. The C library has gettid only from glibc 2.30.
inline pid_t CurrentThreadId() noexcept { return static_cast<pid_t>(syscall(SYS_gettid)); }

}  // namespace libprof
