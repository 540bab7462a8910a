#include "collector/clock.h"

#include <ctime>
#include <filesystem>

#include "collector/host.h"
#include "proto/settings.h"

#if defined(__x86_64__)
#include <cpuid.h>
#endif

namespace libprof {
namespace {

int64_t NsIn(const timespec& time) { return time.tv_sec * 1'000'000'000 + time.tv_nsec; }

// For the clocks that cannot fail.
uint64_t ReadNs(clockid_t clock) {
  timespec time{};
  clock_gettime(clock, &time);
  return static_cast<uint64_t>(NsIn(time));
}

// The counter must tick at one rate in every power state, and agree between cores. The kernel
// checks the second, and withdraws the clock source where it fails.
bool CounterIsTrusted() {
  const std::string folder = "/sys/devices/system/clocksource/clocksource0/";
#if defined(__x86_64__)
  constexpr unsigned kPowerLeaf = 0x80000007;
  constexpr unsigned kInvariantBit = 1U << 8;
  unsigned unused = 0;
  unsigned features = 0;
  if (__get_cpuid(kPowerLeaf, &unused, &unused, &unused, &features) == 0) return false;
  // Hypervisors often hide the bit from a guest whose kernel runs on the counter all the same.
  return ReadSmallFile(folder + "current_clocksource") == "tsc\n" ||
         ((features & kInvariantBit) != 0 &&
          ReadSmallFile(folder + "available_clocksource").find("tsc ") != std::string::npos);
#elif defined(__aarch64__)
  // From Armv8.6 on it counts nanoseconds. Older ones are too coarse.
  uint64_t hz = 0;
  __asm__("mrs %0, cntfrq_el0" : "=r"(hz));
  return hz >= kNsPerSecond / 2 &&
         ReadSmallFile(folder + "current_clocksource") == "arch_sys_counter\n";
#else
  return false;
#endif
}

}  // namespace

std::optional<int64_t> ReadClockNs(clockid_t clock) noexcept {
  timespec time{};
  return clock_gettime(clock, &time) == 0 ? std::optional(NsIn(time)) : std::nullopt;
}

void Clock::Choose() {
  use_counter_ = kClockSetting.Read() != "system" && CounterIsTrusted();
  // Many reads at a time, since a counter may move in steps, and the best of some tries.
  constexpr uint64_t kReads = 32;
  uint64_t least = ~uint64_t{0};
  for (int attempt = 0; attempt < 8; ++attempt) {
    const uint64_t begin = Now();
    volatile uint64_t end = begin;
    for (uint64_t read = 0; read < kReads; ++read) end = Now();
    least = std::min(least, end - begin);
  }
  read_ticks_ = least / kReads;
}

uint64_t Clock::SystemTicks() noexcept { return ReadNs(CLOCK_MONOTONIC) >> 2; }

uint64_t Clock::MonotonicNs() noexcept { return ReadNs(CLOCK_MONOTONIC); }

uint64_t Clock::UnixNs() noexcept { return ReadNs(CLOCK_REALTIME); }

ClockPoint Clock::ReadPoint() noexcept {
  // The tightest of a few tries, since an interrupt between the reads would skew the rate.
  ClockPoint best;
  uint64_t best_spread = ~uint64_t{0};
  for (int attempt = 0; attempt < 4; ++attempt) {
    const uint64_t before = Now();
    const uint64_t ns = ReadNs(CLOCK_MONOTONIC);
    const uint64_t spread = Now() - before;
    if (spread < best_spread) {
      best_spread = spread;
      best = {.ticks = before + spread / 2, .monotonic_ns = ns};
    }
  }
  return best;
}

std::string Clock::Domain() {
  std::string boot = ReadSmallFile("/proc/sys/kernel/random/boot_id");
  boot = boot.empty() ? HostName() : boot.substr(0, boot.find('\n'));
  if (use_counter_) return "counter " + boot;
  // A time namespace shifts CLOCK_MONOTONIC, and leaves the counter alone.
  std::error_code ignored;
  return "system " + boot + " " +
         std::filesystem::read_symlink("/proc/self/ns/time", ignored).string();
}

}  // namespace libprof
