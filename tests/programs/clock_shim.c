// Gives a process a wrong clock. Preload it with CLOCK_SHIM="ORIGIN OFFSET DRIFT WOBBLE": from
// ORIGIN seconds of the true monotonic clock on, it is OFFSET seconds ahead, gains DRIFT seconds a
// second, and swings by WOBBLE seconds twice a second.
#define _GNU_SOURCE
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>

static double origin, offset, drift, wobble;

__attribute__((constructor)) static void ReadSetting(void) {
  const char* setting = getenv("CLOCK_SHIM");
  if (setting != NULL) sscanf(setting, "%lf %lf %lf %lf", &origin, &offset, &drift, &wobble);
}

int clock_gettime(clockid_t clock, struct timespec* time) {
  const int result = (int)syscall(SYS_clock_gettime, clock, time);
  if (result != 0 || (clock != CLOCK_MONOTONIC && clock != CLOCK_REALTIME)) return result;
  struct timespec monotonic = *time;
  if (clock != CLOCK_MONOTONIC) syscall(SYS_clock_gettime, CLOCK_MONOTONIC, &monotonic);
  const double age = (double)monotonic.tv_sec + 1e-9 * (double)monotonic.tv_nsec - origin;
  const double error = offset + drift * age + wobble * sin(4 * M_PI * age);
  const long long ns = time->tv_sec * 1000000000LL + time->tv_nsec + llround(1e9 * error);
  time->tv_sec = ns / 1000000000;
  time->tv_nsec = ns % 1000000000;
  return 0;
}
