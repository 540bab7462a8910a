// The layout of rank-<n>.usage, .gpus and .pools: a header, and then readings of one size. Each is
// appended with one write and has its own checksum, so a kill or damage costs only the readings
// that it touches. At exit the same bytes are moved into the trace, as Appendix frames.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <string_view>

#include "proto/hash.h"

namespace libprof {

inline constexpr std::string_view kUsageSuffix = ".usage";
inline constexpr std::string_view kGpusSuffix = ".gpus";
inline constexpr std::string_view kPoolsSuffix = ".pools";
inline constexpr uint64_t kUsageMagic = 0x0a657375666f7270;  // "profuse\n"
inline constexpr uint64_t kUsageVersion = 2;
// In the trace. Damage costs a whole frame, and each frame costs a reader time.
inline constexpr uint64_t kReadingsInFrame = 64;

// Stands for what could not be read, and for a limit that is not set.
inline constexpr uint64_t kNoReading = ~uint64_t{0};

// Sizes are in bytes.
struct UsageHeader {
  uint64_t magic = kUsageMagic;
  uint64_t format_version = kUsageVersion;
  uint64_t process_id = 0;
  uint64_t interval_ns = 0;
  uint64_t host_total = kNoReading;
  uint64_t group_limit = kNoReading;    // The tightest of its cgroup and those above it.
  uint64_t address_limit = kNoReading;  // ulimit -v.
  uint64_t checksum = 0;
};

struct UsageReading {
  uint64_t monotonic_ns = 0;
  uint64_t resident = kNoReading;
  uint64_t peak_resident = kNoReading;  // The kernel's, so it covers the time between readings.
  uint64_t address_space = kNoReading;
  uint64_t cpu_ns = 0;  // These four count from the process's start, in all its threads.
  uint64_t minor_faults = 0;
  uint64_t major_faults = 0;
  uint64_t preemptions = 0;
  uint64_t group_used = kNoReading;   // Less the file cache, which gives way.
  uint64_t group_kills = kNoReading;  // By the kernel, for lack of memory.
  uint64_t host_available = kNoReading;
  // From format version 2, of the descendants that have no trace of their own. All or none are
  // read.
  uint64_t children = kNoReading;
  uint64_t children_bytes = kNoReading;   // Without what they share with the process.
  uint64_t children_cpu_ns = kNoReading;  // With those that have ended.
  uint64_t checksum = 0;

  uint64_t ResidentWithChildren() const {
    return resident + (children != kNoReading ? children_bytes : 0);
  }
};

// Of a whole GPU, whoever uses it.
struct GpuReading {
  // NVML's codes.
  static constexpr uint16_t kNoLibrary = 12;
  static constexpr uint16_t kNoFunction = 13;
  static constexpr uint16_t kLost = 15;

  uint64_t monotonic_ns = 0;
  std::array<char, 16> uuid{};
  uint64_t used = 0;
  uint64_t total = 0;
  uint32_t busy_percent = 0;
  uint32_t milliwatts = 0;
  // Where one is not 0, it says why those values mean nothing.
  uint16_t memory_error = 0;
  uint16_t busy_error = 0;
  uint16_t power_error = 0;
  uint16_t padding = 0;
  uint64_t checksum = 0;
};

// Of one framework's pool on one GPU, by the framework's own count.
struct PoolReading {
  using Name = std::array<char, 12>;  // Padded with zeros.

  uint64_t monotonic_ns = 0;
  Name framework{};
  uint32_t device = 0;  // The process's ordinal.
  uint64_t allocated = 0;
  uint64_t lowest = 0;             // Since the reading before.
  uint64_t peak = 0;               // Since the start.
  uint64_t reserved = kNoReading;  // What the pool has taken from the GPU.
  uint64_t limit = kNoReading;
  uint32_t refusals = 0;
  // Of the latest refusal.
  uint32_t grew_again = 0;  // 1 if a request was granted after it.
  uint64_t refused_ns = 0;
  uint64_t refused_bytes = 0;
  uint64_t refused_at_allocated = 0;
  uint64_t checksum = 0;
};

template <typename Record>
std::string_view BytesOf(const Record& record) {
  return {reinterpret_cast<const char*>(&record), sizeof record};
}

template <typename Record>
uint64_t ChecksumOf(const Record& record) {
  return HashBytes(BytesOf(record).substr(0, offsetof(Record, checksum)));
}

}  // namespace libprof
