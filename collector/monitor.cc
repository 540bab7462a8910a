#include "collector/monitor.h"

#include <sys/resource.h>
#include <unistd.h>

#include <utility>

#include "collector/clock.h"
#include "collector/guards.h"
#include "collector/host.h"
#include "collector/log.h"
#include "proto/settings.h"

namespace libprof {
namespace {

constexpr uint64_t kKib = 1024;
constexpr uint64_t kNeverNs = ~uint64_t{0};

uint64_t Nanoseconds(const timeval& time) {
  return static_cast<uint64_t>(time.tv_sec * 1'000'000 + time.tv_usec) * 1000;
}

}  // namespace

bool ReadingSieve::Keeps(const UsageReading& reading) noexcept {
  const std::array values{reading.resident, reading.address_space, reading.group_used};
  bool is_news = std::exchange(kills_, reading.group_kills) != reading.group_kills;
  for (size_t at = 0; at < values.size(); ++at) {
    // By a part of itself, so that there can be only a few thousand.
    if (values[at] == kNoReading || values[at] <= peaks_[at] + peaks_[at] / 200) continue;
    peaks_[at] = values[at];
    is_news = true;
  }
  if (!is_news && ++skipped_ < uint64_t{1} << kept_ / kReadingsAtOnePace) return false;
  skipped_ = 0;
  ++kept_;
  return true;
}

Monitor::Monitor(const std::string& stem, UsageHeader header)
    : interval_ns_(header.interval_ns),
      file_(stem + std::string(kUsageSuffix)),
      on_network_(MayBeOnNetwork(file_.path())) {
  header.host_total = NumberAfter("MemTotal:", host_.Read(buffer_), kKib);
  group_.emplace(KernelFile("/proc/self/cgroup").Read(buffer_), "/sys/fs/cgroup",
                 header.host_total);
  header.group_limit = group_->limit();
  if (rlimit limit{}; getrlimit(RLIMIT_AS, &limit) == 0 && limit.rlim_cur != RLIM_INFINITY) {
    header.address_limit = limit.rlim_cur;
  }
  header.checksum = ChecksumOf(header);
  try {
    file_.Append(BytesOf(header));
  } catch (const std::system_error&) {
    file_.Remove();
    throw;
  }
}

Monitor* Monitor::Start(const std::string& stem, uint64_t process_id) {
  const std::optional<int64_t> interval_ns = ParseNs(kMonitorSetting.Checked());
  if (!interval_ns) return nullptr;
  try {
    auto* monitor = new Monitor(
        stem, {.process_id = process_id, .interval_ns = static_cast<uint64_t>(*interval_ns)});
    // On this thread, so that its files are opened while the program waits.
    monitor->Poll(Clock::MonotonicNs());
    return monitor;
  } catch (const std::system_error& error) {
    log::WarnOnceInJob(std::string("memory is not recorded (") + error.what() +
                       "). Keep LIBPROF_DIR in place, on a disk with room.");
    return nullptr;
  }
}

void Monitor::MoveTo(const std::string& stem) noexcept {
  const std::lock_guard lock(mutex_);
  try {
    file_.Rename(stem + std::string(kUsageSuffix));
    on_network_ = MayBeOnNetwork(file_.path());
  } catch (const std::exception&) {
    file_.Remove();
    due_ns_ = kNeverNs;
  }
}

uint64_t Monitor::Poll(uint64_t now_ns) noexcept {
  const std::lock_guard lock(mutex_);
  // A little early is as good, and saves a waking of its own.
  if (due_ns_ > now_ns + interval_ns_ / 10) return due_ns_;
  if (const UsageReading reading = Read(); sieve_.Keeps(reading)) Write(reading);
  return due_ns_ = now_ns + interval_ns_;
}

void Monitor::Flush() noexcept {
  std::unique_lock lock(mutex_);
  const int descriptor = on_network_ ? file_.descriptor() : -1;
  lock.unlock();
  if (descriptor >= 0) fdatasync(descriptor);
}

void Monitor::Finish() noexcept {
  const IoGuard io_guard;
  const std::unique_lock lock = LockUnlessStuck(mutex_);
  if (lock && std::exchange(due_ns_, kNeverNs) != kNeverNs) Write(Read());
}

UsageReading Monitor::Read() noexcept {
  rusage usage{};
  getrusage(RUSAGE_SELF, &usage);
  const std::string_view status = status_.Read(buffer_);
  UsageReading reading{.monotonic_ns = Clock::MonotonicNs(),
                       .resident = NumberAfter("VmRSS:", status, kKib),
                       .peak_resident = NumberAfter("VmHWM:", status, kKib),
                       .address_space = NumberAfter("VmSize:", status, kKib),
                       .cpu_ns = Nanoseconds(usage.ru_utime) + Nanoseconds(usage.ru_stime),
                       .minor_faults = static_cast<uint64_t>(usage.ru_minflt),
                       .major_faults = static_cast<uint64_t>(usage.ru_majflt),
                       .preemptions = static_cast<uint64_t>(usage.ru_nivcsw)};
  reading.host_available = NumberAfter("MemAvailable:", host_.Read(buffer_), kKib);
  group_->Read(reading, buffer_);
  return reading;
}

void Monitor::Write(UsageReading reading) noexcept {
  reading.checksum = ChecksumOf(reading);
  try {
    file_.Append(BytesOf(reading));
  } catch (const std::exception&) {
    return;
  }
}

}  // namespace libprof
