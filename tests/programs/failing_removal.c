// Preloaded into prof. It lets REMOVALS_ALLOWED files be removed, and then kills the process or,
// with REMOVAL_FAILS set, fails as a bad disk does.
#define _GNU_SOURCE
#include <errno.h>
#include <signal.h>
#include <stdlib.h>
#include <sys/syscall.h>
#include <unistd.h>

// NOLINTNEXTLINE(readability-inconsistent-declaration-parameter-name)
int unlinkat(int folder, const char* name, int flags) {
  static long done;
  const char* allowed = getenv("REMOVALS_ALLOWED");
  if (allowed == NULL || done++ < strtol(allowed, NULL, 10))
    return (int)syscall(SYS_unlinkat, folder, name, flags);
  if (getenv("REMOVAL_FAILS") == NULL) raise(SIGKILL);
  errno = EIO;
  return -1;
}
