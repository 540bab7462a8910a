// Finds what a finished process has moved to the end of its trace: its segments and its readings.
#pragma once

#include <optional>
#include <vector>

#include "merge/base/file.h"
#include "merge/model/run.h"

namespace libprof {

// No frame of readings is longer.
inline constexpr uint64_t kMaxAppendixFrameBytes = uint64_t{8} << 10;

// Offsets in the trace. Each part ends where the next begins.
struct Appendix {
  uint64_t segments = 0;
  uint64_t pools = 0;
  uint64_t gpus = 0;
  uint64_t usage = 0;
  uint64_t end = 0;
  std::vector<uint64_t> segment_shifts;  // As in trace.proto.
};

// By the last intact frame that describes it. That is at the trace's end, unless a segment is being
// copied: `copied_bytes` is how much longer the search may then be.
std::optional<Appendix> FindAppendix(const File& trace, uint64_t copied_bytes = 0);

// Whether the trace, which had `size` bytes, may have been in the middle of a write to its
// appendix.
bool MayHaveBeenAppending(const File& trace, uint64_t size);

// The bytes at a place that the index has found, also if its segment has been moved since.
void ReadPlace(const std::filesystem::path& trace_path, const FileRange& place, std::string& out);

}  // namespace libprof
