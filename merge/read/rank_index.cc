#include "merge/read/rank_index.h"

#include <fmt/format.h>

#include <map>

#include "merge/base/words.h"
#include "merge/read/frame_scanner.h"
#include "merge/read/leftovers.h"
#include "proto/format.h"
#include "proto/trace.pb.h"

namespace libprof {
namespace {

namespace fs = std::filesystem;

template <typename Message>
bool Parse(std::string_view bytes, Message& message) {
  return message.ParseFromArray(bytes.data(), static_cast<int>(bytes.size()));
}

ClockPoint FromMessage(const pb::ClockPoint& point) {
  return {point.ticks(), point.monotonic_ns()};
}

// Leaves `scanner` after the Process frame, or throws an Error.
ProcessInfo ReadProcess(const fs::path& path, const File& file, FrameScanner& scanner) {
  std::string header;
  file.Read(0, kFileHeaderBytes, header);
  const std::optional<uint32_t> version = ParseFileHeader(header);
  if (!version) {
    throw Error(Show(path) + (header.empty() ? " is empty" : " is not a libprof trace"));
  }
  RequireKnownVersion(path, *version);

  const std::optional<FrameView> frame = scanner.Next();
  pb::Process message;
  if (!frame || frame->kind != FrameKind::kProcess || !Parse(frame->message, message) ||
      message.rank() >= message.world_size()) {
    throw Error(Show(path) + " is damaged at its start, which says whose trace it is");
  }
  if (message.world_size() > kMaxRanks) {
    throw Error(fmt::format("{} is from a job of {} ranks, and the limit is {}", Show(path),
                            Count(message.world_size()), Count(kMaxRanks)));
  }
  return {.id = message.id(),
          .launch_id = message.launch_id(),
          .rank = message.rank(),
          .world_size = message.world_size(),
          .host = message.host(),
          .pid = message.pid(),
          .command = {message.command().begin(), message.command().end()},
          .mpi_library = message.mpi_library(),
          .mpi_abi = message.mpi_abi(),
          .clock_domain = message.clock_domain(),
          .start = FromMessage(message.start()),
          .start_unix_ns = message.start_unix_ns(),
          .world = message.world()};
}

class Indexer {
 public:
  Indexer(RankTrace& trace, std::vector<std::string>& warnings)
      : trace_(trace), warnings_(warnings) {}

  void ReadFrames(FrameScanner& scanner) {
    while (const std::optional<FrameView> frame = scanner.Next()) {
      pb::Ending ending;
      pb::Link link;
      if (frame->kind == FrameKind::kChunk && Parse(frame->message, chunk_)) {
        AddChunk(scanner.offset(), scanner.bytes());
      } else if (frame->kind == FrameKind::kLink && Parse(frame->message, link)) {
        trace_.links.push_back(
            {link.first_peer(), link.size(), link.rank(), link.spawn(), link.unix_ns()});
      } else if (frame->kind == FrameKind::kEnding && Parse(frame->message, ending)) {
        trace_.finished = true;
        ending_calls_ = ending.calls();
        NoteProgress(ending.clock(), ending.unrecorded_calls());
      }
    }
    // A write that a kill cut short is no damage: its chunk is still in a buffer.
    torn_bytes_ = trace_.finished ? 0 : scanner.trailing_bytes();
    damaged_bytes_ = scanner.damaged_bytes() + scanner.trailing_bytes() - torn_bytes_;
  }

  void AddLeftovers(Leftovers leftovers) {
    for (Leftover& leftover : leftovers.buffers) {
      if (leftover.process_id != trace_.process.id || !Parse(leftover.chunk, chunk_)) {
        leftovers.damaged = true;
      } else if (ChunkPlace* place = AddChunk(0, leftover.chunk.size())) {
        place->leftover = std::move(leftover.chunk);
        if (trace_.finished) continue;
        ThreadTrace& thread = threads_[chunk_.thread()].trace;
        thread.open_call = leftover.open_call;
        thread.open_shape = leftover.open_shape;
      }
    }
    if (leftovers.damaged) {
      warnings_.push_back(Show(BuffersPath(trace_.path)) +
                          " is damaged or from another process; part of it was left out.");
    }
    trace_.tail_unknown = !trace_.finished && (!leftovers.present || leftovers.damaged);
    if (trace_.tail_unknown) damaged_bytes_ += torn_bytes_;
  }

  void Finish() {
    uint64_t made_calls = 0;
    uint64_t kept_calls = 0;
    for (auto& [index, thread] : threads_) {
      thread.trace.index = index;
      trace_.paused_calls += thread.paused_calls;
      // A live thread has moved on if a later chunk is in the trace.
      if (thread.chunks.rbegin()->second.leftover.empty()) thread.trace.open_call.reset();
      for (auto& [sequence, place] : thread.chunks) {
        kept_calls += place.calls;
        thread.trace.chunks.push_back(std::move(place));
      }
      const ChunkPlace& last = thread.trace.chunks.back();
      made_calls += last.calls_before + last.calls;
      trace_.has_gaps = trace_.has_gaps || last.sequence + 1 != thread.chunks.size();
      trace_.threads.push_back(std::move(thread.trace));
    }
    const uint64_t dropped_calls = std::max({made_calls, ending_calls_, kept_calls}) - kept_calls;
    trace_.has_gaps = trace_.has_gaps || dropped_calls != 0 || damaged_bytes_ != 0 ||
                      (trace_.tail_unknown && threads_.size() > 1);
    std::ranges::sort(trace_.clock_points, {}, &ClockPoint::ticks);
    trace_.lost_calls = dropped_calls + unrecorded_calls_;
    if (damaged_bytes_ != 0) {
      warnings_.push_back(fmt::format("{} is damaged: {} of it were left out.", Show(trace_.path),
                                      Size(damaged_bytes_)));
    }
  }

 private:
  struct Thread {
    ThreadTrace trace;
    std::map<uint64_t, ChunkPlace> chunks;
    uint64_t paused_calls = 0;
  };

  void NoteProgress(const pb::ClockPoint& clock, uint64_t unrecorded_calls) {
    trace_.clock_points.push_back(FromMessage(clock));
    if (clock.ticks() > trace_.last_clock.ticks) trace_.last_clock = FromMessage(clock);
    unrecorded_calls_ = std::max(unrecorded_calls_, unrecorded_calls);
  }

  // Takes chunk_, unless it has been seen before.
  ChunkPlace* AddChunk(uint64_t offset, uint64_t bytes) {
    Thread& thread = threads_[chunk_.thread()];
    thread.trace.os_thread_id = chunk_.os_thread_id();
    thread.trace.name = chunk_.thread_name();
    trace_.cancelled_sends.insert(chunk_.cancelled_sends().begin(), chunk_.cancelled_sends().end());
    thread.paused_calls = std::max(thread.paused_calls, chunk_.paused_calls());
    NoteProgress(chunk_.clock(), chunk_.unrecorded_calls());
    const auto [entry, added] = thread.chunks.try_emplace(
        chunk_.sequence(), ChunkPlace{.sequence = chunk_.sequence(),
                                      .begin_ticks = chunk_.begin_ticks(),
                                      .end_ticks = chunk_.end_ticks(),
                                      .calls_before = chunk_.calls_before(),
                                      .calls = chunk_.calls(),
                                      .offset = offset,
                                      .bytes = bytes});
    return added ? &entry->second : nullptr;
  }

  RankTrace& trace_;
  std::vector<std::string>& warnings_;
  std::map<uint32_t, Thread> threads_;
  pb::Chunk chunk_;
  uint64_t ending_calls_ = 0;
  uint64_t unrecorded_calls_ = 0;
  uint64_t damaged_bytes_ = 0;
  uint64_t torn_bytes_ = 0;
};

}  // namespace

std::optional<RankTrace> IndexRank(const fs::path& path, std::vector<std::string>& warnings) {
  try {
    Leftovers leftovers = ReadLeftovers(path);
    const File file = File::OpenToRead(path);
    FrameScanner scanner(file);
    RankTrace trace{.path = path, .process = ReadProcess(path, file, scanner)};
    trace.last_clock = trace.process.start;
    Indexer indexer(trace, warnings);
    indexer.ReadFrames(scanner);
    indexer.AddLeftovers(std::move(leftovers));
    indexer.Finish();
    return trace;
  } catch (const NewerFormatError&) {
    throw;
  } catch (const Error& error) {
    warnings.push_back(std::string(error.what()) + "; it was left out.");
    return std::nullopt;
  }
}

std::optional<ProcessInfo> PeekProcess(const fs::path& path) {
  try {
    const File file = File::OpenToRead(path);
    FrameScanner scanner(file);
    return ReadProcess(path, file, scanner);
  } catch (const Error&) {
    return std::nullopt;
  }
}

}  // namespace libprof
