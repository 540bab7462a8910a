// The other files of a process, from the path of its trace.
#pragma once

#include <filesystem>
#include <optional>

#include "proto/format.h"

namespace libprof {

inline std::string StemOf(const std::filesystem::path& trace_path) {
  const std::string name = trace_path.string();
  return name.substr(0, name.size() - kTraceSuffix.size());
}

inline std::filesystem::path BuffersPath(const std::filesystem::path& trace_path) {
  return StemOf(trace_path) + std::string(kBuffersSuffix);
}

// A segment's file or, with none, the trace itself.
inline std::filesystem::path FramesPath(const std::filesystem::path& trace_path,
                                        std::optional<uint32_t> segment_file) {
  if (!segment_file) return trace_path;
  return SegmentPath(StemOf(trace_path), *segment_file);
}

}  // namespace libprof
