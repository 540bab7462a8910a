// libFuzzer's target: reports on, diagnoses and merges a run that is made from the input.
//
// The input is pieces, each a byte for its kind, two for its length, and that many more. The
// checksums are added here, since no mutation would get past them.

#include <fstream>

#include "merge/base/error.h"
#include "merge/report/diagnostics.h"
#include "merge/report/event_list.h"
#include "merge/report/memory.h"
#include "merge/report/report.h"
#include "merge/report/status.h"
#include "merge/timeline/timeline.h"
#include "proto/buffer_layout.h"
#include "proto/format.h"
#include "proto/framing.h"
#include "tests/unit/scratch_folder.h"

namespace libprof {
namespace {

// The other kinds are those of frames.
enum class Piece : uint8_t { kNextRank = 0, kBareBytes = 1, kBuffer = 2 };

struct RankFiles {
  RankFiles() { AppendFileHeader(trace); }

  std::string trace;
  std::vector<std::string> segments;  // Each Segment frame starts one.
  std::string buffers;
  bool has_appendix = false;  // From there on, all frames go to the trace.
};

// A buffer fills from both ends.
std::string BufferOf(std::string_view bytes) {
  const size_t half = bytes.size() / 2;
  return std::string(bytes.substr(0, half)) + std::string(Buffer::kBytes - bytes.size(), '\0') +
         std::string(bytes.substr(half));
}

std::vector<RankFiles> Unpack(std::string_view input) {
  constexpr size_t kMaxRanksMade = 4;
  constexpr size_t kMaxBuffersBytes = 4 * Buffer::kBytes;
  std::vector<RankFiles> ranks(1);
  while (input.size() >= 3) {
    const auto byte = [&](size_t at) { return size_t{static_cast<uint8_t>(input[at])}; };
    const auto kind = static_cast<Piece>(byte(0) % 11);
    const std::string_view bytes = input.substr(3, byte(1) | byte(2) << 8);
    input.remove_prefix(3 + bytes.size());
    RankFiles& rank = ranks.back();
    if (kind == Piece::kNextRank) {
      ranks.resize(std::min(ranks.size() + 1, kMaxRanksMade));
    } else if (kind == Piece::kBareBytes) {
      rank.trace += bytes;
    } else if (kind != Piece::kBuffer) {
      const auto frame = static_cast<FrameKind>(kind);
      if (frame == FrameKind::kSegment && !rank.has_appendix &&
          rank.segments.size() < kSegmentFiles) {
        AppendFileHeader(rank.segments.emplace_back());
      }
      rank.has_appendix = rank.has_appendix || frame == FrameKind::kAppendix;
      const bool in_trace = rank.segments.empty() || rank.has_appendix;
      AppendFrame(frame, {bytes}, in_trace ? rank.trace : rank.segments.back());
    } else if (rank.buffers.size() < kMaxBuffersBytes) {
      rank.buffers += BufferOf(bytes);
    }
  }
  return ranks;
}

void Read(const std::filesystem::path& folder) {
  Session session({folder}, {.jobs = 1, .uses_cache = false});
  const Run& run = session.run();
  ReadContext context(run.catalog);
  SourceNames& names = session.names();
  const Summary& summary = session.Analyse({.needs_chart = true}).summary;
  const Memory memory = session.MeasureMemory();
  const std::vector<std::string> warnings = WarningsOf(run, summary, session.FinishNames());
  JsonMemory(run, memory, {});
  TextMemory(run, memory);
  JsonReport(run, summary, warnings);
  TextReport(run, summary, /*with_tables=*/true);
  HtmlReport(run, summary, memory, warnings, /*with_source=*/false);
  ListEvents(run, {}, false, context, names, [](std::string_view /*lines*/) {});
  const Status status = FindStatus(run, context);
  JsonStatus(run, status, context.catalog, names, false);
  TextStatus(run, status, context.catalog, names);
  for (const TimelineFormat* format : {&XprofFormat(), &PerfettoFormat()})
    WriteTimeline(session, {.format = format, .max_events = 1000}, folder / kTimelineName);
}

}  // namespace

extern "C" [[gnu::visibility("default")]] int LLVMFuzzerTestOneInput(const uint8_t* data,
                                                                     size_t size) {
  const ScratchFolder folder;
  uint32_t rank = 0;
  for (const RankFiles& files : Unpack({reinterpret_cast<const char*>(data), size})) {
    const std::string stem = folder.path() / RankStem(rank++, 0);
    std::ofstream(stem + std::string(kTraceSuffix)) << files.trace;
    for (size_t i = 0; i < files.segments.size(); ++i)
      std::ofstream(SegmentPath(stem, i)) << files.segments[i];
    if (!files.buffers.empty()) std::ofstream(stem + std::string(kBuffersSuffix)) << files.buffers;
  }
  try {
    Read(folder.path());
  } catch (const Error&) {
    // A refusal that names its cause is a right answer. Any other exception is a finding.
  }
  return 0;
}

}  // namespace libprof
