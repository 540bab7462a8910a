#include "merge/read/appendix.h"

#include "merge/read/frame_scanner.h"
#include "merge/read/messages.h"
#include "merge/read/paths.h"
#include "proto/usage.h"

namespace libprof {
namespace {

namespace fs = std::filesystem;

static_assert(kReadingsInFrame * sizeof(UsageReading) + 512 <= kMaxAppendixFrameBytes);

// Enough for a whole frame before one that is torn or damaged.
constexpr uint64_t kTailBytes = 2 * kMaxAppendixFrameBytes;

std::optional<Appendix> FromFrame(const FrameView& frame, uint64_t offset, uint64_t bytes) {
  pb::Appendix message;
  if (!Parse(frame.message, message) ||
      std::max({message.segment_bytes(), message.pool_bytes(), message.gpu_bytes(),
                message.usage_bytes()}) > offset ||
      message.segment_bytes() + message.pool_bytes() + message.gpu_bytes() + message.usage_bytes() >
          offset) {
    return std::nullopt;
  }
  Appendix appendix{
      .usage = offset - message.usage_bytes(),
      .end = offset + bytes,
      .segment_shifts = {message.segment_shifts().begin(), message.segment_shifts().end()}};
  appendix.gpus = appendix.usage - message.gpu_bytes();
  appendix.pools = appendix.gpus - message.pool_bytes();
  appendix.segments = appendix.pools - message.segment_bytes();
  // The frame itself is the last of its own part.
  const bool of_segments = message.header().empty();
  if (of_segments) appendix.pools = appendix.end;
  if (of_segments || message.of_pools()) appendix.gpus = appendix.end;
  if (of_segments || message.of_pools() || message.of_gpus()) appendix.usage = appendix.end;
  return appendix;
}

}  // namespace

std::optional<Appendix> FindAppendix(const File& trace, uint64_t copied_bytes) {
  for (uint64_t bytes = kTailBytes;; bytes *= 4) {
    bytes = std::min(bytes, kTailBytes + copied_bytes);
    FrameScanner scanner(trace);
    scanner.SkipToLast(bytes);
    std::optional<Appendix> last;
    bool has_ending = false;  // The appendix would have begun after it.
    while (const std::optional<FrameView> frame = scanner.Next()) {
      has_ending = has_ending || frame->kind == FrameKind::kEnding;
      if (frame->kind == FrameKind::kAppendix)
        last = FromFrame(*frame, scanner.offset(), scanner.bytes());
    }
    if (last || has_ending || bytes == kTailBytes + copied_bytes) return last;
  }
}

// The files are looked for first: once the last has gone, the trace has grown.
bool MayHaveBeenAppending(const File& trace, uint64_t size) {
  std::error_code ignored;
  if (fs::exists(StemOf(trace.path()) + std::string(kUsageSuffix), ignored)) return true;
  for (uint32_t file = 0; file < kSegmentFiles; ++file) {
    if (fs::exists(FramesPath(trace.path(), file), ignored)) return true;
  }
  return trace.Size() != size;
}

void ReadPlace(const fs::path& trace_path, const FileRange& place, std::string& out) {
  const fs::path path = FramesPath(trace_path, place.segment_file);
  if (!place.segment_file) return File::OpenToRead(path).Read(place.offset, place.bytes, out);
  if (ReadUnlessRemoved(path, [&](const File& file) { file.Read(place.offset, place.bytes, out); }))
    return;
  const File trace = File::OpenToRead(trace_path);
  const std::optional<Appendix> appendix = FindAppendix(trace, trace.Size());
  out.clear();
  if (!appendix || *place.segment_file >= appendix->segment_shifts.size()) return;
  const uint64_t offset = place.offset + appendix->segment_shifts[*place.segment_file];
  if (offset < appendix->end) trace.Read(offset, place.bytes, out);
}

}  // namespace libprof
