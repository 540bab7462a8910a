// A preload that breaks into the moving of a process's files into its trace.
//
//   FOLDING=keep     A file that has been moved goes to the folder `moved`, and is not removed.
//   FOLDING=kill     It dies in step FOLDING_STEP, which is half of a write, or before or after a
//                    removal.
//   FOLDING=refuse   The disk is full from the middle of that write on.
//
// It makes the file `broken` when it has reached that step.

#define _GNU_SOURCE
#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

enum { kKindAt = 23, kAppendixTag = 0x52 };  // See docs/development/trace-format.md.

static int has_begun;
static int steps;
static int is_full;

static int Is(const char* mode) { return strcmp(getenv("FOLDING"), mode) == 0; }

static int IsChosenStep(void) {
  if (steps++ != atoi(getenv("FOLDING_STEP"))) return 0;
  close(creat("broken", 0600));
  return 1;
}

ssize_t pwrite(int fd, const void* bytes, size_t length, off_t offset) {
  const char* text = bytes;
  has_begun |= length > kKindAt && memcmp(text + 6, "\x86\xc4\xa2\xf7", 4) == 0 &&
               text[kKindAt] == kAppendixTag;
  if (is_full) {
    errno = EDQUOT;
    return -1;
  }
  const int breaks = has_begun && !Is("keep") && IsChosenStep();
  const ssize_t wrote = syscall(SYS_pwrite64, fd, bytes, breaks ? length / 2 : length, offset);
  if (breaks && Is("kill")) raise(SIGKILL);
  is_full = breaks;
  return wrote;
}

int unlink(const char* path) {
  const char* name = strstr(path, "/rank-");
  if (name == NULL || strstr(name, ".buffers") != NULL) return unlinkat(AT_FDCWD, path, 0);
  if (Is("keep")) {
    char kept[256];
    mkdir("moved", 0700);
    snprintf(kept, sizeof kept, "moved%s", name);
    return rename(path, kept);
  }
  if (Is("kill") && IsChosenStep()) raise(SIGKILL);
  const int result = unlinkat(AT_FDCWD, path, 0);
  if (Is("kill") && IsChosenStep()) raise(SIGKILL);
  return result;
}
