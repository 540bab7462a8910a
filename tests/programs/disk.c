// Jobs that need the disk which their trace is on. That is the working directory's.
#define _GNU_SOURCE
#include <fcntl.h>
#include <signal.h>
#include <sys/statvfs.h>
#include <unistd.h>

#include "scenario.h"

enum { kCalls = 1000000, kBlockBytes = 64 << 10, kLeftBytes = 512 << 10 };

// Some 8 MB of trace, since the tags have no pattern.
static void ManyCalls(void) {
  unsigned seed = 1;
  for (int i = 0; i < kCalls; ++i)
    MPI_Send(NULL, 0, MPI_INT, MPI_PROC_NULL, rand_r(&seed) % (1 << 28), WORLD);
  Synchronise();
}

static long FreeBytes(void) {
  struct statvfs disk;
  CHECK(statvfs(".", &disk) == 0);
  return (long)(disk.f_bavail * disk.f_frsize);
}

// libprof looks at the disk only now and then.
static void AwaitRoom(long bytes) {
  for (int tries = 0; FreeBytes() < bytes; ++tries) {
    CHECK(tries < 3000);
    usleep(10000);
  }
}

static int WriteBlock(int file) {
  static const char block[kBlockBytes];
  return write(file, block, sizeof block) == sizeof block;
}

static int OpenResult(void) { return open("result", O_WRONLY | O_CREAT | O_APPEND, 0666); }

// Then writes as many KiB as the argument says, all at once.
static void Burst(void) {
  ManyCalls();
  for (long left = rank == 0 ? atol(argument) << 10 : 0, file = OpenResult(); left > 0;
       left -= kBlockBytes)
    CHECK(WriteBlock((int)file));
}

// Needs all but a little of a disk of that many KiB, and goes on afterwards.
static void Needy(void) {
  ManyCalls();
  const int file = OpenResult();
  for (long left = (atol(argument) << 10) - kLeftBytes; left > 0; left -= kBlockBytes) {
    AwaitRoom(kBlockBytes);
    CHECK(WriteBlock(file));
  }
  ManyCalls();
}

// Takes every byte that it can get, again and again. The argument may say to be killed then.
static void Greedy(void) {
  const int file = OpenResult();
  for (int round = 0; round < 3; ++round) {
    ManyCalls();
    for (int tries = 0; tries < 2; ++tries) {
      while (WriteBlock(file)) continue;
      syncfs(file);
    }
  }
  ManyCalls();
  if (strcmp(argument, "kill") == 0) raise(SIGKILL);
}

static void Deleting(void) {
  ManyCalls();
  CHECK(system("rm -rf libprof-out") == 0);
  AwaitRoom(atol(argument) << 10);
  ManyCalls();
}

int main(int argc, char** argv) {
  const Scenario scenarios[] = {
      {"burst", Burst}, {"needy", Needy}, {"greedy", Greedy}, {"deleting", Deleting}};
  return RunScenario(argc, argv, MPI_THREAD_SINGLE, scenarios, COUNT(scenarios));
}
