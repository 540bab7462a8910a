#include "merge/read/usage_file.h"

#include <fmt/format.h>

#include <cstring>

#include "merge/base/error.h"
#include "merge/base/file.h"
#include "merge/read/paths.h"

namespace libprof {
namespace {

// The recorder would take millennia to keep so many.
constexpr uint64_t kMaxReadings = uint64_t{1} << 18;

bool IsWhole(const UsageReading& reading) { return reading.checksum == ChecksumOf(reading); }

void AddReadings(const RankTrace& rank, std::string_view bytes, Usage& usage) {
  for (; bytes.size() >= sizeof(UsageReading); bytes.remove_prefix(sizeof(UsageReading))) {
    UsageReading reading;
    std::memcpy(&reading, bytes.data(), sizeof reading);
    if (!IsWhole(reading)) {
      ++usage.damaged;
      continue;
    }
    const int64_t at_ns = rank.scale.Time(rank.TicksAt(reading.monotonic_ns));
    if (reading.resident == kNoReading || reading.peak_resident == kNoReading ||
        (!usage.readings.empty() && at_ns <= usage.readings.back().at_ns)) {
      continue;
    }
    usage.readings.push_back({reading, at_ns});
  }
}

}  // namespace

Usage LoadUsage(const RankTrace& rank, uint64_t last_readings) {
  const std::filesystem::path path = StemOf(rank.path) + std::string(kUsageSuffix);
  std::error_code ignored;
  if (!std::filesystem::is_regular_file(path, ignored)) {
    return {"it has no .usage file: LIBPROF_MONITOR was off, or the file was not kept"};
  }
  const File file = File::OpenToRead(path);
  Usage usage;
  UsageHeader& header = usage.header;
  const size_t read = file.Read(0, std::span(reinterpret_cast<char*>(&header), sizeof header));
  if (header.magic == kUsageMagic && header.format_version > kUsageVersion) {
    throw Error(
        fmt::format("{} is of format version {}, and this prof reads up to {}.\nUse a newer prof.",
                    Show(path), header.format_version, kUsageVersion));
  }
  if (read != sizeof header || header.checksum != ChecksumOf(header)) {
    return {"its .usage file is damaged"};
  }
  if (header.process_id != rank.process.id) return {"its .usage file is another process's"};
  const uint64_t count =
      (std::max(file.Size(), sizeof header) - sizeof header) / sizeof(UsageReading);
  if (count > kMaxReadings) return {"its .usage file is past the limit of 262,144 readings"};

  const uint64_t wanted = std::min(count, last_readings);
  std::string bytes;
  file.Read(sizeof header + (count - wanted) * sizeof(UsageReading), wanted * sizeof(UsageReading),
            bytes);
  AddReadings(rank, bytes, usage);
  if (usage.readings.empty()) {
    usage.unavailable = usage.damaged != 0 ? "its .usage file is damaged"
                                           : "the process could not read /proc/self/status";
  }
  return usage;
}

}  // namespace libprof
