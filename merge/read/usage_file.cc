#include "merge/read/usage_file.h"

#include <fmt/format.h>

#include <cstring>

#include "merge/base/error.h"
#include "merge/base/file.h"
#include "merge/read/paths.h"

namespace libprof {
namespace {

// The recorder would take millennia to keep so many of a process, or of each of 16 GPUs.
constexpr uint64_t kMaxUsageBytes = uint64_t{256} << 20;

template <typename Record, typename Reading>
class ReadingsFile {
 public:
  ReadingsFile(const RankTrace& rank, std::string_view suffix)
      : rank_(rank), path_(StemOf(rank.path) + std::string(suffix)) {}

  bool Exists() const {
    std::error_code ignored;
    return std::filesystem::is_regular_file(path_, ignored);
  }

  // Returns what is wrong with the file as a whole, if anything is.
  std::string_view Read(uint64_t last_readings) {
    const File file = File::OpenToRead(path_);
    const size_t read = file.Read(0, std::span(reinterpret_cast<char*>(&header), sizeof header));
    if (header.magic == kUsageMagic && header.format_version > kUsageVersion) {
      throw Error(fmt::format(
          "{} is of format version {}, and this prof reads up to {}.\nUse a newer prof.",
          Show(path_), header.format_version, kUsageVersion));
    }
    if (read != sizeof header || header.checksum != ChecksumOf(header)) return "is damaged";
    if (header.process_id != rank_.process.id) return "is another process's";
    if (file.Size() > kMaxUsageBytes) return "is past the limit of 256 MiB";

    const uint64_t count = (std::max(file.Size(), sizeof header) - sizeof header) / sizeof(Record);
    const uint64_t wanted = std::min(count, last_readings);
    std::string bytes;
    file.Read(sizeof header + (count - wanted) * sizeof(Record), wanted * sizeof(Record), bytes);
    for (size_t at = 0; at + sizeof(Record) <= bytes.size(); at += sizeof(Record)) {
      Record record;
      std::memcpy(&record, &bytes[at], sizeof record);
      if (record.checksum == ChecksumOf(record)) {
        readings.push_back({record, rank_.scale.Time(rank_.TicksAt(record.monotonic_ns))});
      } else {
        ++damaged;
      }
    }
    return readings.empty() && damaged != 0 ? "is damaged" : "";
  }

  UsageHeader header;
  std::vector<Reading> readings;
  uint64_t damaged = 0;

 private:
  const RankTrace& rank_;
  const std::filesystem::path path_;
};

}  // namespace

Usage LoadUsage(const RankTrace& rank, uint64_t last_readings) {
  ReadingsFile<UsageReading, Usage::Reading> file(rank, kUsageSuffix);
  if (!file.Exists()) {
    return {"it has no .usage file: LIBPROF_MONITOR was off, or the file was not kept"};
  }
  if (const std::string_view fault = file.Read(last_readings); !fault.empty()) {
    return {fmt::format("its .usage file {}", fault)};
  }
  Usage usage{.header = file.header, .damaged = file.damaged};
  for (const Usage::Reading& reading : file.readings) {
    if (reading.resident != kNoReading && reading.peak_resident != kNoReading &&
        (usage.readings.empty() || reading.at_ns > usage.readings.back().at_ns)) {
      usage.readings.push_back(reading);
    }
  }
  if (usage.readings.empty()) usage.unavailable = "/proc gave no reading of it";
  return usage;
}

GpuUsage LoadGpuUsage(const RankTrace& rank, uint64_t last_readings) {
  ReadingsFile<GpuReading, GpuUsage::Reading> file(rank, kGpusSuffix);
  if (!rank.activities.gpu || !file.Exists()) return {};
  const bool whole = file.Read(last_readings).empty() && file.damaged == 0;
  return {std::move(file.readings), !whole};
}

}  // namespace libprof
