#include "merge/read/thread_reader.h"

#include <fmt/format.h>

#include "merge/base/error.h"

namespace libprof {

ChunkRange ChunkRange::Between(const RankTrace& rank, const ThreadTrace& thread, int64_t begin_ns,
                               int64_t end_ns) {
  const std::vector<ChunkEntry>& chunks = thread.chunks;
  // The last is always read if the times come after it, for the call that may still be open.
  ChunkRange range{0, chunks.size()};
  while (range.first + 1 < range.last && rank.scale.Time(chunks[range.first].end_ticks) < begin_ns)
    ++range.first;
  while (range.last > range.first + 1 &&
         rank.scale.Time(chunks[range.last - 1].begin_ticks) > end_ns)
    --range.last;
  return range;
}

ThreadReader::ThreadReader(const RankTrace& rank, const ThreadTrace& thread, ReadContext& context,
                           Detail detail, ChunkRange chunks)
    : decoder_(detail, [this](DefinedShape& shape) { Resolve(shape); }),
      rank_(rank),
      thread_(thread),
      context_(context),
      next_chunk_(chunks.first),
      last_chunk_(std::min(chunks.last, thread.chunks.size())),
      has_open_call_(thread.open_call && chunks.has_open_call &&
                     last_chunk_ == thread.chunks.size()) {
  for (size_t at = 0; at < next_chunk_; ++at) chunk_position_ += thread.chunks[at].MostOperations();
  // One buffer serves all chunks. If thousands of readers each replaced theirs with one of nearly
  // the same size, the holes would take a third as much again.
  size_t largest = 0;
  for (size_t at = next_chunk_; at < last_chunk_; ++at)
    largest = std::max<size_t>(largest, thread.chunks[at].frame.bytes);
  events_.reserve(largest);
}

bool ThreadReader::Read(SliceBatch& batch, size_t limit) {
  for (batch.size = 0; batch.size == 0;) {
    try {
      if (decoder_.AtEnd() && next_chunk_ == last_chunk_) return TakeOpenCall(batch);
      if (decoder_.AtEnd()) LoadChunk();
      decoder_.Decode(batch, limit);
      Finish(batch);
    } catch (const DecodeError& error) {
      Finish(batch);
      NoteFault(error);
    }
  }
  return true;
}

void ThreadReader::NoteFault(const DecodeError& error) {
  context_.losses.warnings.push_back(fmt::format(
      "a chunk of {} is damaged ({}). The rest of it was left out, and the rank's later "
      "messages are not matched.",
      Show(rank_.path), error.what()));
  context_.losses.events += unread_calls_;
  failed_ = true;
  decoder_.SkipRest();
  if (next_chunk_ == last_chunk_) has_open_call_ = false;
}

void ThreadReader::Resolve(DefinedShape& shape) const {
  const std::vector<uint32_t>& sites = definitions_.sites;
  if (shape.site >= sites.size() || sites[shape.site] == 0)
    throw DecodeError("a site is not defined");
  shape.site = sites[shape.site];
  shape.site_index = RankTrace::IndexIn(rank_.sites, shape.site);
  if (shape.site_index == rank_.sites.size())
    throw DecodeError("it changed while it was being read");
  // A world of one process is only its MPI's.
  if (!rank_.process.mpi_alone || !context_.catalog.InfoAt(shape.site).is_of_torch)
    shape.peer = rank_.RunRank(shape.peer);
  if (shape.communicator == 0) return;
  const auto known = definitions_.communicators.find(shape.communicator);
  if (known == definitions_.communicators.end()) throw DecodeError("a communicator is not defined");
  shape.communicator = known->second;
}

void ThreadReader::LoadChunk() {
  const ChunkEntry& entry = thread_.chunks[next_chunk_++];
  context_.NoteRead(entry.frame.bytes);
  unread_calls_ = entry.calls;
  position_ = std::exchange(chunk_position_, chunk_position_ + entry.MostOperations());
  chunk_begin_ns_ = rank_.scale.Time(entry.begin_ticks);
  const auto chunk = ReadMessage<pb::Chunk>(rank_.path, entry.frame);
  definitions_.Read(chunk, rank_.process, context_);
  events_.assign(chunk.events());
  decoder_.Start(events_, chunk.begin_ticks(), chunk.shares_counters());
  if (entry.sequence != next_sequence_ || failed_ || resumption_)
    resumption_ = {decoder_.open_at_start(), decoder_.unlisted_receives(), failed_};
  next_sequence_ = entry.sequence + 1;
}

// Adds what the decoder cannot know.
void ThreadReader::Finish(SliceBatch& batch) {
  const size_t size = batch.size;
  if (size == 0) return;
  if (batch.begin_ns.size() < size) {
    for (auto* column : {&batch.begin_ns, &batch.end_ns, &batch.inner_ns}) column->resize(size);
  }
  rank_.scale.Times({batch.begin_ticks.data(), size}, batch.begin_ns.data());
  rank_.scale.Times({batch.end_ticks.data(), size}, batch.end_ns.data());
  uint64_t calls = 0;
  for (size_t at = 0; at < size; ++at) {
    batch.end_ns[at] = std::max(batch.begin_ns[at], batch.end_ns[at]);
    batch.inner_ns[at] = batch.inner_ticks[at] == 0
                             ? 0
                             : std::min(rank_.scale.Length(batch.inner_ticks[at]),
                                        batch.end_ns[at] - batch.begin_ns[at]);
    calls += batch.kinds[at] == EventKind::kCall ? 1 : 0;
  }
  for (uint32_t at = 0; at < batch.first_polls[size]; ++at) calls += batch.polls[at].calls;
  unread_calls_ -= std::min(unread_calls_, calls);
  if (!rank_.cancelled_sends.empty()) {
    for (Operation& operation : batch.operations) {
      if (operation.request != 0 && rank_.cancelled_sends.contains(operation.request))
        operation.outcome = Outcome::kCancelled;
    }
  }
  for (auto& [event, polled] : batch.polled) polled.peer = rank_.RunRank(polled.peer);
  batch.first_position = std::exchange(position_, position_ + batch.first_operation[size]);
  batch.chunk_begin_ns = chunk_begin_ns_;
  batch.resumption = std::exchange(resumption_, std::nullopt);
  if (!has_open_call_) return;
  // The thread may have died after it had recorded the call, or part of it, and before it said so.
  const uint64_t open_ticks = thread_.open_call->begin_ticks;
  has_recorded_open_call_ = batch.kinds[size - 1] == EventKind::kPolls
                                ? open_ticks < batch.end_ticks[size - 1]
                                : open_ticks == batch.begin_ticks[size - 1];
}

DefinedShape ThreadReader::OpenShape() const {
  if (!thread_.open_shape) {
    const OpenCall& open = *thread_.open_call;
    const KnownCommunicator* known = rank_.ByHandle(open.communicator_handle);
    return {{.site = thread_.open_site,
             .communicator = known != nullptr ? context_.catalog.FindCommunicator(known->key) : 0,
             .peer = thread_.open_peer,
             .tag = open.address.tag >= kAnyTag ? open.address.tag : kNoTag},
            RankTrace::IndexIn(rank_.sites, thread_.open_site)};
  }
  // What arrived for the call that this one repeats says nothing about this one.
  DefinedShape shape{*thread_.open_shape};
  Resolve(shape);
  if (shape.action == Action::kReceive) shape.bytes = kNoBytes;
  if ((shape.flags & (kWildcard | kFromAnyPeer | kWithAnyTag)) == kWildcard) {
    shape.peer = kNoPeer;
    shape.tag = kNoTag;
  }
  if ((shape.flags & kFromAnyPeer) != 0) shape.peer = kAnyPeer;
  if ((shape.flags & kWithAnyTag) != 0) shape.tag = kAnyTag;
  return shape;
}

bool ThreadReader::TakeOpenCall(SliceBatch& batch) {
  if (!std::exchange(has_open_call_, false) || has_recorded_open_call_) return false;
  open_shape_ = OpenShape();
  batch.Reset(1);
  batch.size = 1;
  batch.kinds[0] = EventKind::kUnfinished;
  batch.begin_ticks[0] = batch.end_ticks[0] = thread_.open_call->begin_ticks;
  batch.inner_ticks[0] = 0;
  batch.first_operation[1] = 1;
  batch.first_polls[1] = 0;
  batch.operations.push_back({.shape = &open_shape_, .stage = Operation::Stage::kUnfinished});
  Finish(batch);
  return true;
}

}  // namespace libprof
