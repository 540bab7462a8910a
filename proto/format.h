// Constants of the files in a log directory, shared by the writer and the reader.
#pragma once

#include <cstddef>
#include <cstdint>
#include <filesystem>
#include <string>
#include <string_view>

namespace libprof {

inline constexpr uint32_t kFormatVersion = 4;

inline constexpr uint64_t kTraceMagic = 0x0a666f727062696c;  // "libprof\n"
inline constexpr uint64_t kFrameMarker = 0x9d5c3be1f7a2c486;

// Limits that a reader enforces before it allocates.
inline constexpr size_t kMaxFrameBytes = size_t{4} << 20;
inline constexpr uint32_t kMaxRanks = uint32_t{1} << 24;
inline constexpr size_t kMaxNameBytes = 4096;  // Of a function, module, communicator or host.
inline constexpr size_t kMaxBuildIdBytes = 256;
inline constexpr uint32_t kMaxStackDepth = 64;
inline constexpr uint32_t kMaxSampleDepth = 128;
inline constexpr size_t kMaxChunkDefinitions = 16384;  // Sites, modules and communicators.

// A process's segments take turns in this many files.
inline constexpr uint32_t kSegmentFiles = 8;

inline constexpr std::string_view kRunsFolder = "runs";
inline constexpr std::string_view kLaunchesFolder = ".launches";
inline constexpr std::string_view kRankPrefix = "rank-";
inline constexpr std::string_view kTraceSuffix = ".trace.pb";
inline constexpr std::string_view kBuffersSuffix = ".buffers";
inline constexpr std::string_view kNamesFile = "names.json";
inline constexpr std::string_view kLabelsFile = "labels.json";
inline constexpr std::string_view kSummaryFile = "summary.json";
inline constexpr std::string_view kBaselineFile = "baseline.json";
inline constexpr std::string_view kTimelinesFolder = "plugins/profile";
inline constexpr std::string_view kTimelineName = "ranks.xplane.pb";

// The name of a rank's files, less the suffix.
inline std::string RankStem(uint32_t rank, uint32_t world) {
  return std::string(kRankPrefix) + std::to_string(rank) +
         (world != 0 ? ".world-" + std::to_string(world) : "");
}

// A link by which a run's processes tell each other something, and later prof. Its text is the
// message, and it is never followed.
inline std::filesystem::path LaunchLink(const std::filesystem::path& run_folder,
                                        const std::string& topic) {
  return run_folder.parent_path().parent_path() / kLaunchesFolder /
         (run_folder.filename().string() + "-" + topic);
}
// Its text is the errno for which a rank has no trace.
inline constexpr const char* kUnwrittenTopic = "unwritten";

// `stem` is the path of the process's files, less the suffix.
inline std::string SegmentPath(const std::string& stem, uint64_t file) {
  return stem + ".segment-" + std::to_string(file) + ".pb";
}

// The name for a process that shares its rank with another, or may come to.
inline std::string ProcessStem(uint32_t rank, uint64_t process_id) {
  return RankStem(rank, 0) + ".process-" + std::to_string(process_id % 10'000'000'000);
}

}  // namespace libprof
