#include "merge/read/segments.h"

#include <algorithm>

#include "merge/read/frame_scanner.h"
#include "merge/read/messages.h"
#include "merge/read/paths.h"

namespace libprof {
namespace {

struct Start {
  bool has_frames = false;
  uint64_t bytes = 0;
  std::optional<pb::Segment> segment;
};

Start ReadStart(const std::filesystem::path& path) {
  if (!std::filesystem::exists(path)) return {};
  Start start;
  ReadUnlessRemoved(path, [&](const File& file) {
    ReadVersion(path, file);
    FrameScanner scanner(file);
    const std::optional<FrameView> frame = scanner.Next();
    start.has_frames = frame.has_value();
    start.bytes = scanner.size();
    pb::Segment segment;
    if (frame && frame->kind == FrameKind::kSegment && Parse(frame->message, segment)) {
      start.segment = std::move(segment);
    }
  });
  return start;
}

}  // namespace

SegmentInfo FromMessage(const pb::Segment& message) {
  SegmentInfo segment{message.process_id(),      message.index(),         message.first_kept(),
                      message.gap_begin_ticks(), message.gap_end_ticks(), message.calls(),
                      message.activities()};
  for (const pb::Total& total : message.dropped()) {
    // Of a kind that a later release adds, only the count is of use.
    const auto kind = static_cast<ActivityKind>(std::min<uint32_t>(total.kind(), 0xff));
    segment
        .dropped[{kind, VariantOf(kind, total.variant()), total.special_memory(), total.monotonic(),
                  total.name(), total.detail()}]
        .Add({total.count(), total.time(), total.bytes()});
  }
  segment.short_of_room = message.short_of_room();
  segment.modules = message.modules();
  return segment;
}

Segments FindSegments(const std::filesystem::path& trace_path, uint64_t process_id,
                      std::vector<std::string>& warnings) {
  Segments segments;
  std::optional<pb::Segment> newest;
  for (uint32_t file = 0; file < kSegmentFiles; ++file) {
    const std::filesystem::path path = FramesPath(trace_path, file);
    Start start = ReadStart(path);
    segments.longest_bytes = std::max(segments.longest_bytes, start.bytes);
    if (!start.segment) {
      if (start.has_frames) segments.kept.push_back({file});
    } else if (start.segment->process_id() != process_id) {
      warnings.push_back(Show(path) + " is from another process, and was left out.");
    } else {
      segments.kept.push_back({file, start.segment->index()});
      if (!newest || newest->index() < start.segment->index()) newest = std::move(start.segment);
    }
  }
  if (!newest) return segments;
  segments.newest = FromMessage(*newest);
  std::erase_if(segments.kept, [&](const Segments::Kept& kept) {
    return kept.index && *kept.index < segments.newest->first_kept;
  });
  std::ranges::sort(segments.kept, std::greater(), &Segments::Kept::index);
  return segments;
}

bool AreStillKept(const std::filesystem::path& trace_path, const Segments& segments) {
  return std::ranges::all_of(segments.kept, [&](const Segments::Kept& kept) {
    const Start start = ReadStart(FramesPath(trace_path, kept.file));
    return !kept.index || (start.segment && start.segment->index() == *kept.index);
  });
}

}  // namespace libprof
