#include "collector/process_usage.h"

#include <unistd.h>

#include <filesystem>
#include <sstream>
#include <vector>

#include "collector/host.h"
#include "collector/proc_stat.h"

namespace libprof {
namespace {

UsageReading CountersOf(const rusage& usage) {
  return {.cpu_ns = CpuNs(usage),
          .minor_faults = static_cast<uint64_t>(usage.ru_minflt),
          .major_faults = static_cast<uint64_t>(usage.ru_majflt),
          .preemptions = static_cast<uint64_t>(usage.ru_nivcsw)};
}

// Each counter includes the children that the process has waited for.
void AddCounters(const ProcStat& stat, UsageReading& sum) {
  sum.minor_faults += stat.minor_faults + stat.reaped_minor_faults;
  sum.major_faults += stat.major_faults + stat.reaped_major_faults;
  sum.cpu_ns += stat.cpu_ns + stat.reaped_cpu_ns;
}

// Returns its children.
std::vector<pid_t> AddProcess(pid_t pid, UsageReading& sum) {
  const std::filesystem::path folder = "/proc/" + std::to_string(pid);
  const std::string status = ReadSmallFile(folder / "status");
  const auto number = [&](std::string_view key, uint64_t unit) {
    const uint64_t value = NumberAfter(key, status, unit);
    return value != kNoReading ? value : 0;
  };
  sum.resident += number("VmRSS:", kKib);
  sum.peak_resident = std::max({sum.peak_resident, sum.resident, number("VmHWM:", kKib)});
  // `ulimit -v` holds for each by itself.
  sum.address_space = std::max(sum.address_space, number("VmSize:", kKib));
  sum.preemptions += number("nonvoluntary_ctxt_switches:", 1);
  AddCounters(ParseProcStat(ReadSmallFile(folder / "stat")).value_or(ProcStat()), sum);

  std::vector<pid_t> children;
  std::error_code error;
  for (std::filesystem::directory_iterator task(folder / "task", error);
       task != std::filesystem::directory_iterator(); task.increment(error)) {
    std::istringstream list(ReadSmallFile(task->path() / "children"));
    for (pid_t child = 0; list >> child;) children.push_back(child);
  }
  return children;
}

// A process that ends takes its part of the sums with it, until its parent has waited for it.
void KeepHighest(const UsageReading& reading, UsageReading& kept) {
  for (const auto field :
       {&UsageReading::peak_resident, &UsageReading::cpu_ns, &UsageReading::minor_faults,
        &UsageReading::major_faults, &UsageReading::preemptions}) {
    kept.*field = std::max(kept.*field, reading.*field);
  }
}

}  // namespace

uint64_t CpuNs(const rusage& usage) {
  const auto ns = [](const timeval& time) {
    return static_cast<uint64_t>(time.tv_sec * 1'000'000 + time.tv_usec) * 1000;
  };
  return ns(usage.ru_utime) + ns(usage.ru_stime);
}

UsageReading OwnUsage::Read(KernelFile::Buffer& buffer) noexcept {
  rusage usage{};
  getrusage(RUSAGE_SELF, &usage);
  UsageReading reading = CountersOf(usage);
  if (const std::optional<ProcStatm> sizes = ParseProcStatm(sizes_.Read(buffer))) {
    reading.address_space = sizes->address_space;
    reading.resident = sizes->resident;
  }
  // The kernel is slow to write the status file, so it is read only when getrusage shows a new
  // peak. The peak of getrusage cannot be used itself, since it may be that of the program that ran
  // before an exec.
  if (peak_ == kNoReading || static_cast<uint64_t>(usage.ru_maxrss) * kKib > peak_) {
    peak_ = NumberAfter("VmHWM:", status_.Read(buffer), kKib);
  }
  reading.peak_resident = std::max(peak_, reading.resident);
  children_.AddTo(reading);
  return reading;
}

UsageReading TreeUsage::Read(KernelFile::Buffer& /*buffer*/) noexcept {
  const std::lock_guard lock(mutex_);
  if (ended_) return last_;
  UsageReading sum{.resident = 0, .peak_resident = 0, .address_space = 0};
  try {
    for (std::vector<pid_t> rest{root_}; !rest.empty();) {
      const pid_t pid = rest.back();
      rest.pop_back();
      for (const pid_t child : AddProcess(pid, sum)) rest.push_back(child);
    }
  } catch (const std::exception&) {
    return {};
  }
  if (sum.resident == 0) return {};  // It has ended.
  KeepHighest(sum, last_);
  last_.resident = sum.resident;
  last_.address_space = sum.address_space;
  return last_;
}

void TreeUsage::End(const rusage& usage) {
  const std::lock_guard lock(mutex_);
  UsageReading reading = CountersOf(usage);
  reading.peak_resident = static_cast<uint64_t>(usage.ru_maxrss) * kKib;
  KeepHighest(reading, last_);
  if (last_.resident == kNoReading) last_.resident = last_.peak_resident;
  ended_ = true;
}

}  // namespace libprof
