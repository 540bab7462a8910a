// Constants of the files in a log directory, shared by the writer and the reader.
#pragma once

#include <cstddef>
#include <cstdint>
#include <string>
#include <string_view>

namespace libprof {

inline constexpr uint32_t kFormatVersion = 1;

inline constexpr uint64_t kTraceMagic = 0x0a666f727062696c;  // "libprof\n"
inline constexpr uint64_t kFrameMarker = 0x9d5c3be1f7a2c486;

// Limits that a reader enforces before it allocates.
inline constexpr size_t kMaxFrameBytes = size_t{4} << 20;
inline constexpr uint32_t kMaxRanks = uint32_t{1} << 24;

inline constexpr std::string_view kRunsFolder = "runs";
inline constexpr std::string_view kRankPrefix = "rank-";
inline constexpr std::string_view kTraceSuffix = ".trace.pb";
inline constexpr std::string_view kBuffersSuffix = ".buffers";

// The name of a rank's files, less the suffix.
inline std::string RankStem(uint32_t rank, uint32_t world) {
  return std::string(kRankPrefix) + std::to_string(rank) +
         (world != 0 ? ".world-" + std::to_string(world) : "");
}

}  // namespace libprof
