#include "collector/monitor.h"

#include <fmt/format.h>
#include <unistd.h>

#include <csignal>
#include <utility>

#include "collector/clock.h"
#include "collector/guards.h"
#include "collector/host.h"
#include "collector/log.h"
#include "proto/settings.h"

namespace libprof {
namespace {

constexpr uint64_t kStopped = ~uint64_t{0};

template <typename Reading>
void AppendReading(Reading reading, OwnedFile& file) noexcept {
  reading.checksum = ChecksumOf(reading);
  try {
    file.Append(BytesOf(reading));
  } catch (const std::exception&) {
    return;
  }
}

}  // namespace

Monitor::Monitor(std::string stem, const UsageHeader& header, uint64_t readings_per_rate,
                 std::shared_ptr<UsageSource> source)
    : header_(header),
      stem_(std::move(stem)),
      source_(std::move(source)),
      readings_per_rate_(readings_per_rate),
      filter_(readings_per_rate) {
  header_.host_total = NumberAfter("MemTotal:", host_.Read(buffer_), kKib);
  group_.emplace(KernelFile("/proc/self/cgroup").Read(buffer_), "/sys/fs/cgroup",
                 header_.host_total);
  header_.group_limit = group_->limit();
  if (rlimit limit{}; getrlimit(RLIMIT_AS, &limit) == 0 && limit.rlim_cur != RLIM_INFINITY) {
    header_.address_limit = limit.rlim_cur;
  }
  header_.checksum = ChecksumOf(header_);
  file_ = CreateFile(kUsageSuffix);
  on_network_ = MayBeOnNetwork(file_->path());
}

std::unique_ptr<OwnedFile> Monitor::CreateFile(std::string_view suffix) const {
  auto file = std::make_unique<OwnedFile>(stem_ + std::string(suffix));
  try {
    file->Append(BytesOf(header_));
  } catch (const std::system_error&) {
    file->Remove();
    throw;
  }
  return file;
}

Monitor* Monitor::Start(const TraceFile& beside, uint64_t process_id,
                        std::shared_ptr<UsageSource> source) {
  const std::optional<int64_t> interval_ns = ParseNs(kMonitorSetting.Checked());
  if (!interval_ns) return nullptr;
  if (!source) source = std::make_shared<OwnUsage>(*interval_ns);
  // The readings may use an eighth of the process's share of the disk, and the rate halves about 16
  // times in a month's run.
  const uint64_t readings_per_rate =
      std::clamp<uint64_t>(beside.first_share().bytes / 8 / 16 / sizeof(UsageReading), 4,
                           ReadingFilter::kReadingsPerRate);
  try {
    auto* monitor =
        new Monitor(beside.stem(),
                    {.process_id = process_id, .interval_ns = static_cast<uint64_t>(*interval_ns)},
                    readings_per_rate, std::move(source));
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
  if (!file_) return;
  try {
    stem_ = stem;
    file_->Rename(stem + std::string(kUsageSuffix));
    if (gpu_file_) gpu_file_->Rename(stem + std::string(kGpusSuffix));
    if (pool_file_) pool_file_->Rename(stem + std::string(kPoolsSuffix));
    on_network_ = MayBeOnNetwork(file_->path());
  } catch (const std::exception&) {
    file_->Remove();
    if (gpu_file_) gpu_file_->Remove();
    if (pool_file_) pool_file_->Remove();
    due_ns_ = kStopped;
  }
}

uint64_t Monitor::Poll(uint64_t now_ns) noexcept {
  const std::lock_guard lock(mutex_);
  // A little early is as good, and saves a waking of its own.
  if (due_ns_ > now_ns + interval_ns() / 10) return due_ns_;
  if (const UsageReading reading = Read(); filter_.Keeps(reading)) AppendReading(reading, *file_);
  AppendPools(/*is_last=*/false);
  return due_ns_ = now_ns + interval_ns();
}

void Monitor::Flush() noexcept {
  std::unique_lock lock(mutex_);
  if (!on_network_ || !file_) return;
  const std::array descriptors{file_->descriptor(), gpu_file_ ? gpu_file_->descriptor() : -1,
                               pool_file_ ? pool_file_->descriptor() : -1};
  lock.unlock();
  for (const int descriptor : descriptors) {
    if (descriptor >= 0) fdatasync(descriptor);
  }
}

ReadingFiles Monitor::Finish() noexcept {
  const IoGuard io_guard;
  const std::unique_lock lock = LockUnlessStuck(mutex_);
  if (lock) source_->Stop();
  if (!lock || std::exchange(due_ns_, kStopped) == kStopped) return {};
  AppendReading(Read(), *file_);
  AppendPools(/*is_last=*/true);
  return {std::move(file_), std::move(gpu_file_), std::move(pool_file_)};
}

void Monitor::Abandon() noexcept {
  const std::lock_guard lock(mutex_);
  due_ns_ = kStopped;
  source_->Stop();
  if (file_) file_->Close();
  if (gpu_file_) gpu_file_->Close();
  if (pool_file_) pool_file_->Close();
}

// A claim is a symbolic link whose text is a pid. The pid is enough, since a GPU belongs to one
// host. On a file system without links, every process that uses the GPU reads it.
bool Monitor::ClaimGpu(const std::string& name) {
  std::unique_lock lock(mutex_);
  const std::filesystem::path run = std::filesystem::path(stem_).parent_path();
  lock.unlock();
  for (int turn = 0;; ++turn) {
    const std::filesystem::path link = LaunchLink(run, fmt::format("{}-{}", name, turn));
    std::error_code error;
    std::filesystem::create_symlink(std::to_string(getpid()), link, error);
    if (error != std::errc::file_exists) return true;
    const std::optional<uint32_t> owner =
        ParseNumber(std::filesystem::read_symlink(link, error).string(), 1, INT32_MAX);
    if (owner && kill(static_cast<pid_t>(*owner), 0) == 0)
      return static_cast<pid_t>(*owner) == getpid();
  }
}

void Monitor::Add(GpuReading reading) noexcept {
  const std::lock_guard lock(mutex_);
  try {
    if (due_ns_ == kStopped ||
        !gpu_filters_.try_emplace(reading.uuid, readings_per_rate_).first->second.Keeps(reading))
      return;
    if (!gpu_file_) gpu_file_ = CreateFile(kGpusSuffix);
    AppendReading(reading, *gpu_file_);
  } catch (const std::exception&) {
    return;
  }
}

void Monitor::WritePools() noexcept {
  const IoGuard io_guard;
  const std::unique_lock lock = LockUnlessStuck(mutex_);
  if (lock && due_ns_ != kStopped) AppendPools(/*is_last=*/false);
}

void Monitor::AppendPools(bool is_last) noexcept {
  try {
    for (Pool& pool : pools_.all()) {
      if (!pool.has_counters()) continue;
      const PoolReading reading = pool.Read();
      if (!pool_filters_.try_emplace(&pool, readings_per_rate_).first->second.Keeps(reading) &&
          !is_last)
        continue;
      pool.Restart();
      if (!pool_file_) pool_file_ = CreateFile(kPoolsSuffix);
      AppendReading(reading, *pool_file_);
    }
  } catch (const std::exception&) {
    return;
  }
}

UsageReading Monitor::Read() noexcept {
  UsageReading reading = source_->Read(buffer_);
  reading.monotonic_ns = Clock::MonotonicNs();
  reading.host_available = NumberAfter("MemAvailable:", host_.Read(buffer_), kKib);
  group_->Read(reading, buffer_);
  return reading;
}

}  // namespace libprof
