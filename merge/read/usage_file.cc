#include "merge/read/usage_file.h"

#include <fmt/format.h>

#include <cstring>

#include "merge/base/error.h"
#include "merge/base/file.h"
#include "merge/read/appendix.h"
#include "merge/read/frame_scanner.h"
#include "merge/read/messages.h"
#include "merge/read/paths.h"

namespace libprof {
namespace {

// The recorder would take millennia to keep so many of a process, or of each of 16 GPUs.
constexpr uint64_t kMaxUsageBytes = uint64_t{256} << 20;
constexpr std::string_view kPastLimit = "past the limit of 256 MiB";
constexpr std::string_view kDamaged = "damaged";

// Those of one kind, from their own file or else from the trace. Each function that returns a text
// says what is wrong with them as a whole, if anything is.
template <typename Record, typename Reading>
class Readings {
 public:
  Readings(const RankTrace& rank, uint64_t last_readings)
      : rank_(rank), last_readings_(last_readings) {}

  // Nothing if there are none. A process removes their file only once its trace has them.
  std::optional<std::string_view> Read() {
    std::optional<std::string_view> fault;
    const std::string path = StemOf(rank_.path) + std::string(Suffix());
    std::error_code ignored;
    if (std::filesystem::is_regular_file(path, ignored) &&
        ReadUnlessRemoved(path, [&](const File& file) { fault = ReadOwnFile(file); })) {
      return fault;
    }
    are_in_trace = true;
    ReadUnlessRemoved(rank_.path, [&](const File& trace) {
      const Appendix parts = FindAppendix(trace).value_or(Appendix());
      const auto [begin, end] = PartIn(parts);
      if (begin != end) fault = ReadFrames(trace, begin, end);
    });
    return fault;
  }

  UsageHeader header;
  std::vector<Reading> readings;
  uint64_t damaged = 0;
  bool are_in_trace = false;

 private:
  static constexpr bool kOfGpus = std::is_same_v<Record, GpuReading>;
  static constexpr bool kOfPools = std::is_same_v<Record, PoolReading>;

  static std::string_view Suffix() {
    if (kOfPools) return kPoolsSuffix;
    return kOfGpus ? kGpusSuffix : kUsageSuffix;
  }

  static std::pair<uint64_t, uint64_t> PartIn(const Appendix& parts) {
    if (kOfPools) return {parts.pools, parts.gpus};
    return kOfGpus ? std::pair(parts.gpus, parts.usage) : std::pair(parts.usage, parts.end);
  }

  // As it is stored: its fields, and then its checksum.
  size_t RecordBytes() const {
    const bool lacks_children = std::is_same_v<Record, UsageReading> && header.format_version < 2;
    return lacks_children ? offsetof(UsageReading, children) + sizeof(uint64_t) : sizeof(Record);
  }

  std::string_view ReadOwnFile(const File& file) {
    std::string bytes;
    file.Read(0, sizeof header, bytes);
    if (const std::string_view fault = TakeHeader(bytes, file); !fault.empty()) return fault;
    if (file.Size() > kMaxUsageBytes) return kPastLimit;

    const uint64_t count = (std::max(file.Size(), sizeof header) - sizeof header) / RecordBytes();
    const uint64_t wanted = std::min(count, last_readings_);
    file.Read(sizeof header + (count - wanted) * RecordBytes(), wanted * RecordBytes(), bytes);
    TakeReadings(bytes);
    return Conclude(bytes.size() / RecordBytes());
  }

  std::string_view ReadFrames(const File& trace, uint64_t begin, uint64_t end) {
    if (end - begin > kMaxUsageBytes) return kPastLimit;
    const uint64_t frames = std::min(last_readings_, end) / kReadingsInFrame + 2;
    FrameScanner scanner(trace);
    scanner.SkipTo(end - std::min(end - begin, frames * kMaxAppendixFrameBytes));
    std::optional<uint64_t> wanted;
    uint64_t next = 0;  // A frame that is there twice counts once.
    pb::Appendix part;
    for (std::optional<FrameView> frame; (frame = scanner.Next()) && scanner.offset() < end;) {
      if (frame->kind != FrameKind::kAppendix || !Parse(frame->message, part) ||
          part.header().empty() || part.of_gpus() != kOfGpus || part.of_pools() != kOfPools) {
        continue;
      }
      if (const std::string_view fault = TakeHeader(part.header(), trace); !fault.empty())
        return fault;
      wanted = std::min(part.readings_in_all(), last_readings_);
      const uint64_t before = part.readings_before();
      const uint64_t count = part.readings().size() / RecordBytes();
      const uint64_t first = std::max({next, before, part.readings_in_all() - *wanted});
      if (first - before >= count) continue;
      TakeReadings(std::string_view(part.readings()).substr((first - before) * RecordBytes()));
      next = before + count;
    }
    return wanted ? Conclude(*wanted) : kDamaged;
  }

  std::string_view TakeHeader(std::string_view bytes, const File& file) {
    bytes.copy(reinterpret_cast<char*>(&header), sizeof header);
    if (header.magic == kUsageMagic && header.format_version > kUsageVersion) {
      throw Error(fmt::format(
          "{} has readings of format version {}, and this prof reads up to {}.\nUse a newer prof.",
          Show(file.path()), header.format_version, kUsageVersion));
    }
    if (bytes.size() != sizeof header || header.checksum != ChecksumOf(header)) return kDamaged;
    return header.process_id != rank_.process.id ? "another process's" : "";
  }

  void TakeReadings(std::string_view bytes) {
    for (size_t at = 0; at + RecordBytes() <= bytes.size(); at += RecordBytes()) {
      Record record;
      const std::string_view fields = bytes.substr(at, RecordBytes() - sizeof record.checksum);
      fields.copy(reinterpret_cast<char*>(&record), sizeof record);
      std::memcpy(&record.checksum, &bytes[at + fields.size()], sizeof record.checksum);
      if (record.checksum == HashBytes(fields))
        readings.push_back({record, rank_.scale.Time(rank_.TicksAt(record.monotonic_ns))});
    }
  }

  std::string_view Conclude(uint64_t wanted) {
    damaged = wanted - std::min<uint64_t>(wanted, readings.size());
    return readings.empty() && damaged != 0 ? kDamaged : "";
  }

  const RankTrace& rank_;
  const uint64_t last_readings_;
};

}  // namespace

Usage LoadUsage(const RankTrace& rank, uint64_t last_readings) {
  Readings<UsageReading, Usage::Reading> file(rank, last_readings);
  const std::optional<std::string_view> fault = file.Read();
  if (!fault)
    return {"it has no readings: LIBPROF_MONITOR was off, or they were damaged or not kept"};
  if (!fault->empty()) {
    return {fmt::format("{} {}",
                        file.are_in_trace ? "the readings in its trace are" : "its .usage file is",
                        *fault)};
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
  if (!rank.activities.gpu) return {};
  Readings<GpuReading, GpuUsage::Reading> file(rank, last_readings);
  const bool whole = file.Read().value_or("").empty() && file.damaged == 0;
  return {std::move(file.readings), !whole};
}

PoolUsage LoadPoolUsage(const RankTrace& rank) {
  Readings<PoolReading, PoolUsage::Reading> file(rank, ~uint64_t{0});
  const bool whole = file.Read().value_or("").empty() && file.damaged == 0;
  return {std::move(file.readings), !whole};
}

}  // namespace libprof
