#include "merge/read/indexer.h"

#include <fmt/format.h>

#include "merge/base/formatter.h"
#include "merge/read/appendix.h"
#include "merge/read/frame_scanner.h"
#include "merge/read/limits.h"
#include "merge/read/segments.h"

namespace libprof {

void Indexer::ReadFrames(const File& file, std::optional<uint32_t> segment_file,
                         std::span<const Skip> skips, bool hold) {
  Damage& damage = damage_[segment_file];
  FrameScanner scanner(file);
  while (const std::optional<FrameView> frame = scanner.Next()) {
    AddFrame(*frame,
             {segment_file, scanner.offset(), scanner.bytes(), frame->checksum,
              std::string(hold ? frame->message : "")},
             damage);
    for (const uint64_t at = scanner.offset(); !skips.empty() && at >= skips.front().begin;) {
      scanner.SkipTo(skips.front().end);
      skips = skips.subspan(1);
    }
  }
  damage.inner_bytes += scanner.damaged_bytes();
  damage.trailing_bytes = scanner.trailing_bytes();
  // What the process was moving into its trace is still in its own file.
  if (damage.trailing_bytes != 0 && !segment_file && HasEnded() && scanner.IsAtTornFrame() &&
      MayHaveBeenAppending(file, scanner.size())) {
    damage.trailing_bytes = 0;
  }
}

void Indexer::AddFrame(const FrameView& frame, FileRange place, Damage& damage) {
  const auto accepts = [&](auto& message) {
    const bool parsed = Parse(frame.message, message);
    const std::optional<std::string> limit = parsed ? LimitPassedBy(message) : std::nullopt;
    if (limit) damage.limit = limit;
    if (!parsed || limit) damage.inner_bytes += place.bytes;
    return parsed && !limit;
  };
  pb::Ending ending;
  pb::Link link;
  pb::Note note;
  pb::Segment segment;
  if (frame.kind == FrameKind::kChunk && accepts(chunk_)) {
    AddChunk(std::move(place));
  } else if (frame.kind == FrameKind::kActivities && accepts(activities_)) {
    AddActivities(std::move(place));
  } else if (frame.kind == FrameKind::kLink && Parse(frame.message, link)) {
    trace_.links.push_back(
        {link.first_peer(), link.size(), link.rank(), link.spawn(), link.unix_ns()});
  } else if (frame.kind == FrameKind::kNote && Parse(frame.message, note)) {
    const int kind = pb::Note::Kind_IsValid(note.kind()) ? note.kind() : pb::Note::UNKNOWN;
    trace_.notes.insert(
        {static_cast<NoteInfo::Kind>(kind), note.module().substr(0, kMaxNameBytes)});
  } else if (frame.kind == FrameKind::kSegment && !place.segment_file &&
             Parse(frame.message, segment)) {
    AddDropped(FromMessage(segment));
  } else if (frame.kind == FrameKind::kEnding && Parse(frame.message, ending)) {
    AddEnding(ending);
  } else if (frame.kind == FrameKind::kAppendix) {
    has_appendix_ = true;
  }
}

void Indexer::AddEnding(const pb::Ending& ending) {
  trace_.exited = trace_.exited || ending.scope() == pb::Ending::ACTIVITIES;
  // A framework's calls are left open if the process gives up in one.
  trace_.finished = trace_.finished || !trace_.exited ||
                    (!trace_.process.UsesMpi() && trace_.process.framework.empty());
  if (!trace_.process.UsesMpi()) trace_.failure_status = static_cast<uint8_t>(ending.exit_status());
  stated_calls_ = std::max(stated_calls_, ending.calls());
  if (ending.scope() == pb::Ending::CALLS) stated_paused_calls_ = ending.paused_calls();
  trace_.overhead_ticks = std::max(trace_.overhead_ticks, ending.overhead_ticks());
  activity_indexer_.AddEnding(ending);
  NoteProgress(ending.clock(), ending.unrecorded_calls());
}

void Indexer::AddDropped(const SegmentInfo& newest) {
  stated_calls_ = std::max(stated_calls_, newest.calls);
  activity_indexer_.NoteMade(newest.activities);
  if (newest.dropped.empty()) return;
  Dropped dropped{newest.gap_begin_ticks, newest.gap_end_ticks, 0, 0, newest.dropped,
                  newest.short_of_room,   newest.modules};
  for (const auto& [key, total] : dropped.totals) {
    (key.kind == ActivityKind::kNone ? dropped.calls : dropped.activities) += total.count;
  }
  // The trace may have totals too. Each covers all that the earlier ones do.
  const auto events = [](const Dropped& any) { return any.calls + any.activities; };
  if (!trace_.dropped || events(dropped) > events(*trace_.dropped))
    trace_.dropped = std::move(dropped);
}

void Indexer::AddLeftovers(Leftovers leftovers) {
  if (!trace_.finished && leftovers.heartbeat &&
      leftovers.heartbeat->process_id == trace_.process.id) {
    trace_.heartbeat = leftovers.heartbeat->heartbeat;
    trace_.overhead_ticks = std::max(trace_.overhead_ticks, leftovers.heartbeat->overhead_ticks);
    trace_.progress_sources = leftovers.heartbeat->progress_sources;
    stated_paused_calls_ += leftovers.heartbeat->heartbeat.paused_calls;
  }
  for (Leftover& leftover : leftovers.buffers) {
    const bool usable = leftover.process_id == trace_.process.id && AddSnapshot(leftover.snapshot);
    leftovers.damaged = leftovers.damaged || !usable;
  }
  if (leftovers.damaged) {
    warnings_.push_back(Show(BuffersPath(trace_.path)) +
                        " is damaged or from another process; part of it was left out.");
  }
  if (trace_.finished) return;
  // Of CUDA alone nothing is kept in a buffer.
  const bool present = trace_.process.UsesMpi() ? leftovers.has_buffers : leftovers.exists;
  const bool usable = present && !leftovers.damaged;
  trace_.has_old_copies = usable && leftovers.are_copies && trace_.heartbeat &&
                          trace_.heartbeat->exit_reason == Heartbeat::ExitReason::kNone;
  trace_.tail_unknown = !usable || trace_.has_old_copies;
}

bool Indexer::AddSnapshot(BufferSnapshot& snapshot) {
  FileRange place{.bytes = snapshot.message.size(), .message = std::move(snapshot.message)};
  if (snapshot.kind == FrameKind::kActivities) {
    if (!Parse(place.message, activities_) || LimitPassedBy(activities_)) return false;
    if (!MayBeInTotals(activity_indexer_.HasLater(activities_))) AddActivities(std::move(place));
    return true;
  }
  if (!Parse(place.message, chunk_) || LimitPassedBy(chunk_)) return false;
  Thread& thread = threads_[chunk_.thread()];
  if (snapshot.paused && !keeps_paused_) {
    if (!trace_.finished) stated_paused_calls_ += snapshot.records;
    trace_.ends_paused = true;
    return true;
  }
  const bool has_later = thread.chunks.upper_bound(chunk_.sequence()) != thread.chunks.end();
  const bool is_new = !MayBeInTotals(has_later) && AddChunk(std::move(place));
  if (trace_.finished) return true;
  thread.trace.pending = snapshot.pending;
  if (!is_new) return true;
  thread.unsealed = chunk_.sequence();
  thread.trace.open_call = snapshot.open_call;
  thread.trace.open_shape = snapshot.open_shape;
  return true;
}

// A buffer as it was some time ago may since have been sealed, and dropped.
bool Indexer::MayBeInTotals(bool has_later_frame) const {
  if (!trace_.dropped || keeps_paused_) return false;
  const std::optional<Heartbeat>& heartbeat = trace_.heartbeat;
  return has_later_frame || has_appendix_ ||
         (heartbeat && heartbeat->flush_ns != 0 &&
          heartbeat->exit_reason == Heartbeat::ExitReason::kNone &&
          (heartbeat->owner & Heartbeat::kOwnerDied) == 0 &&
          heartbeat->ticks < trace_.dropped->end_ticks);
}

void Indexer::AddActivities(FileRange place) {
  NoteProgress(activities_.clock(), 0);
  activity_indexer_.Add(activities_, std::move(place));
}

// Takes chunk_. False if it has been seen before.
bool Indexer::AddChunk(FileRange place) {
  Thread& thread = threads_[chunk_.thread()];
  // Segments are not read in order of time.
  if (thread.chunks.upper_bound(chunk_.sequence()) == thread.chunks.end()) {
    thread.trace.os_thread_id = chunk_.os_thread_id();
    thread.trace.name = chunk_.thread_name();
  }
  trace_.cancelled_sends.insert(chunk_.cancelled_sends().begin(), chunk_.cancelled_sends().end());
  thread.paused_calls = std::max(thread.paused_calls, chunk_.paused_calls());
  NoteProgress(chunk_.clock(), chunk_.unrecorded_calls());
  AddCommunicators();
  if (chunk_.sequence() == 0) {
    const uint64_t opened = chunk_.clock().ticks();
    trace_.startup_ticks = std::min(trace_.startup_ticks.value_or(opened), opened);
  }
  return thread.chunks
      .try_emplace(chunk_.sequence(),
                   ChunkEntry{std::move(place), chunk_.sequence(), chunk_.begin_ticks(),
                              chunk_.end_ticks(), chunk_.calls_before(), chunk_.calls()})
      .second;
}

void Indexer::AddCommunicators() {
  for (const pb::Communicator& given : chunk_.communicators()) {
    if (given.handle() == 0) continue;
    KnownCommunicator& known = trace_.communicators[given.handle()];
    if (given.id() < known.id) continue;
    const uint32_t collectives =
        given.id() == known.id && IsAfter(known.collectives, given.collectives())
            ? known.collectives
            : given.collectives();
    known = {given.id(),   given.key(),         given.size(),
             given.rank(), given.remote_size(), given.in_world_order(),
             collectives,  given.side()};
  }
}

void Indexer::NoteProgress(const pb::ClockPoint& clock, uint64_t unrecorded_calls) {
  trace_.clock_points.push_back(FromMessage(clock));
  if (clock.ticks() > trace_.last_clock.ticks) trace_.last_clock = FromMessage(clock);
  unrecorded_calls_ = std::max(unrecorded_calls_, unrecorded_calls);
}

bool Indexer::HasEnded() const {
  return trace_.finished && (trace_.exited || activity_indexer_.empty());
}

bool Indexer::WarnOfDamage() {
  // A write that a kill cut short is no damage: its chunk is still in a buffer.
  const bool may_be_torn = !HasEnded() && (!trace_.tail_unknown || trace_.has_old_copies);
  bool damaged = false;
  for (const auto& [file, damage] : damage_) {
    const uint64_t bytes = damage.inner_bytes + (may_be_torn ? 0 : damage.trailing_bytes);
    if (bytes == 0) continue;
    damaged = true;
    warnings_.push_back(fmt::format(
        "{} is damaged: {} of it were left out.{}", Show(FramesPath(trace_.path, file)),
        Size(bytes), damage.limit ? " A frame is past the limit of " + *damage.limit + "." : ""));
  }
  return damaged;
}

void Indexer::Finish() {
  uint64_t made_calls = 0;
  uint64_t kept_calls = trace_.dropped ? trace_.dropped->calls : 0;
  trace_.has_gaps = kept_calls != 0;
  for (auto& [index, thread] : threads_) {
    trace_.paused_calls += thread.paused_calls;
    if (thread.chunks.empty()) continue;
    thread.trace.index = index;
    // A live thread has moved on if a later chunk is in the trace.
    if (thread.chunks.rbegin()->first != thread.unsealed) thread.trace.open_call.reset();
    for (auto& [sequence, place] : thread.chunks) {
      kept_calls += place.calls;
      thread.trace.chunks.push_back(std::move(place));
    }
    const ChunkEntry& last = thread.trace.chunks.back();
    trace_.end_ticks = std::max(trace_.end_ticks, last.end_ticks);
    made_calls += last.calls_before + last.calls;
    trace_.has_gaps = trace_.has_gaps || last.sequence + 1 != thread.chunks.size();
    trace_.threads.push_back(std::move(thread.trace));
  }
  trace_.paused_calls = std::max(trace_.paused_calls, stated_paused_calls_);
  const uint64_t missing_calls = std::max({made_calls, stated_calls_, kept_calls}) - kept_calls;
  trace_.has_gaps = WarnOfDamage() || trace_.has_gaps || missing_calls != 0 ||
                    ((trace_.tail_unknown || trace_.paused_calls != 0) && threads_.size() > 1);
  std::ranges::sort(trace_.clock_points, {}, &ClockPoint::ticks);
  trace_.end_ticks = std::max(trace_.end_ticks, trace_.last_clock.ticks);
  activity_indexer_.Finish(trace_);
  trace_.lost_calls = missing_calls + unrecorded_calls_;
}

}  // namespace libprof
