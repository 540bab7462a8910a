#include "merge/match/rank_sweep.h"

#include "merge/match/collective_matcher.h"

namespace libprof {
namespace {

bool HasData(uint64_t bytes) { return bytes != 0 && bytes != kNoBytes; }

uint64_t BytesOf(const Shape& shape) { return shape.bytes != kNoBytes ? shape.bytes : 0; }

uint64_t PositionOf(const Slice& slice, const Operation& operation) {
  return slice.position + static_cast<uint64_t>(&operation - slice.operations.data());
}

}  // namespace

RankSweep::RankSweep(ShardState& shard, uint32_t index)
    : shard_(shard),
      catalog_(shard.job.run.catalog),
      trace_(shard.job.run.ranks[index]),
      index_(index),
      rank_(trace_.process.rank),
      has_polls_(HasPolls(trace_, catalog_)),
      receives_([this](const MessageEnd& receive) {
        if (has_stopped_matching_) return shard_.matcher.AddUnmatched(Side::kReceive, receive);
        shard_.matcher.AddReceive(receive);
      }),
      threads_(trace_.threads.size()) {
  if (!threads_.empty()) first_track_ = shard.job.run.tracks.OfThread(index, 0);
  for (uint32_t thread = 0; thread < threads_.size(); ++thread)
    turns_.emplace(trace_.scale.Time(trace_.threads[thread].chunks.front().begin_ticks), thread);
}

RankSweep::Thread& RankSweep::ThreadAt(uint32_t index) {
  if (threads_[index]) return *threads_[index];
  const ThreadTrace& thread = trace_.threads[index];
  const ChunkRange chunks =
      shard_.part ? ChunkRange::Between(trace_, thread, shard_.part->begin_ns, shard_.part->end_ns)
                  : ChunkRange();
  // NOLINTNEXTLINE(modernize-make-unique): it cannot make an aggregate.
  threads_[index].reset(
      new Thread{{trace_, thread, shard_.context, ThreadReader::Detail::kOperations, chunks},
                 {trace_, catalog_, first_track_ + index, shard_.sleeping}});
  return *threads_[index];
}

inline CallSpan RankSweep::IfCanWait(CallSpan call, const Operation& operation) const {
  if (operation.outcome != Outcome::kDone ||
      catalog_.RoleAt(operation.shape->site) == Role::kBufferedSend) {
    call.site = 0;
  }
  return call;
}

// Ids rise only within a thread. The sweep meets the postings of several in order.
inline uint64_t RankSweep::PostingOrder(uint64_t request) {
  if (threads_.size() == 1) return request;
  return posting_order_.try_emplace(request, ++postings_).first->second;
}

inline uint64_t RankSweep::TakeOrder(uint64_t request) {
  const uint64_t order = PostingOrder(request);
  if (threads_.size() != 1) posting_order_.erase(request);
  return order;
}

inline void RankSweep::AddSend(const CallSpan& call, const Slice& slice,
                               const Operation& operation) {
  const Shape& shape = *operation.shape;
  const Peers::Peer* peer = shard_.peers.Find(shape.peer);
  const auto fill = [&](MessageEnd& send) {
    send.channel = ChannelOf(rank_, shape);
    send.call = call;
    send.time_ns = slice.begin_ns;
    send.ticks = slice.begin_ticks;
    send.position = PositionOf(slice, operation);
    send.bytes = BytesOf(shape);
    send.number = operation.Number();
  };
  if (peer == nullptr || has_stopped_matching_) [[unlikely]] {
    MessageEnd send;
    fill(send);
    return shard_.matcher.AddUnmatched(Side::kSend, send);
  }
  const uint32_t to = shard_.job.sharding.shard_of_rank[peer->index];
  std::vector<MessageEnd>& outbox = shard_.shuffles.sends.Outbox(shard_.shard, to);
  MessageEnd& send = outbox.emplace_back();
  fill(send);
  send.open_request = operation.request;
  if (operation.request != 0) {
    open_sends_.Put(operation.request,
                    {shard_.shuffles.round, to, static_cast<uint32_t>(outbox.size() - 1)});
  } else {
    send.other_call = call;
    if (catalog_.RoleAt(call.site) == Role::kBufferedSend) send.other_call.site = 0;
  }
}

// Most sends complete in the round in which they were posted, and then travel as one record.
inline void RankSweep::CompleteSend(const CallSpan& call, const Operation& operation) {
  const OpenSend* open = open_sends_.Take(operation.request);
  if (open == nullptr) return;
  if (open->round == shard_.shuffles.round) {
    MessageEnd& send = shard_.shuffles.sends.Outbox(shard_.shard, open->to)[open->index];
    send.other_call = IfCanWait(call, operation);
    send.open_request = 0;
  } else {
    shard_.shuffles.completions.Outbox(shard_.shard, open->to)
        .push_back({static_cast<int32_t>(rank_), operation.request, IfCanWait(call, operation)});
  }
}

inline void RankSweep::AddReceive(const CallSpan& call, const Slice& slice,
                                  const Operation& operation) {
  const Shape& shape = *operation.shape;
  if (shape.peer >= 0 && operation.stage != Operation::Stage::kCompleted &&
      (catalog_.RoleAt(shape.site) == Role::kProbe ||
       catalog_.RoleAt(shape.site) == Role::kPollingProbe)) [[unlikely]] {
    for (ShardObserver* observer : shard_.observers)
      observer->OnProbe(ChannelOf(rank_, shape), call);
  }
  if (operation.stage != Operation::Stage::kPosted || shape.action != Action::kReceive ||
      !IsPeer(shape.peer))
    return;
  // Postings of one call are in order, so to each other they take no time.
  const int64_t end_ns = slice.operations.size() > 2 ? slice.begin_ns : slice.end_ns;
  receives_.Post({PostingOrder(operation.request),
                  ChannelOf(rank_, shape),
                  {call.site, call.track, slice.begin_ns, end_ns},
                  PositionOf(slice, operation),
                  BytesOf(shape)});
}

void RankSweep::AddCollective(const CallSpan& call, const Slice& slice,
                              const Operation& operation) {
  const Shape& shape = *operation.shape;
  CollectivePart part;
  if (operation.stage == Operation::Stage::kCompleted) {
    const auto posted = open_collectives_.find(operation.request);
    if (posted == open_collectives_.end()) return;
    part = posted->second;
    open_collectives_.erase(operation.request);
  } else {
    if (!operation.is_numbered || shard_.peers.MembersOf(shape.communicator) <= 1 ||
        catalog_.InfoAt(shape.site).only_enqueues)
      return;
    part = {.communicator = shape.communicator,
            .number = static_cast<uint32_t>(operation.number),
            .site = shape.site,
            .entry_track = call.track,
            .entry_ns = slice.begin_ns,
            .entry_ticks = slice.begin_ticks,
            .is_blocking = operation.stage == Operation::Stage::kWhole,
            .failed = (shape.flags & kFailed) != 0,
            .is_rooted = shape.peer != kNoPeer,
            .is_root = shape.peer == static_cast<int32_t>(rank_),
            .gives = HasData(shape.bytes),
            .gets = HasData(shape.received_bytes)};
    if (!part.is_blocking) {
      open_collectives_[operation.request] = part;
      return;
    }
  }
  part.call = IfCanWait(call, operation);
  part.exit_ticks = slice.end_ticks;
  const uint64_t hash =
      static_cast<uint32_t>(part.communicator * 0x85ebca6bU + part.number * 0x9e3779b9U);
  const auto to = static_cast<uint32_t>(hash * shard_.job.shards() >> 32);
  shard_.shuffles.parts.Outbox(shard_.shard, to).push_back(part);
}

[[gnu::always_inline]] inline CallSpan RankSweep::CallOf(Thread& thread, uint32_t track,
                                                         const Slice& slice) const {
  const int64_t idle_ns = has_polls_ ? thread.polls.IdleBefore(slice) : 0;
  if (slice.kind == EventKind::kPolls) return {};
  CallSpan call = SpanOf(track, slice);
  call.begin_ns -= idle_ns;
  return call;
}

[[gnu::always_inline]] inline void RankSweep::Begin(const CallSpan& call, const Slice& slice) {
  if (slice.kind >= EventKind::kPolls) return;
  for (const Operation& operation : slice.operations) {
    const Action action = operation.shape->action;
    if (action == Action::kSend && operation.stage == Operation::Stage::kCompleted) {
      CompleteSend(call, operation);
    } else if (action == Action::kSend) {
      if (SideOf(operation)) AddSend(call, slice, operation);
    } else if (action == Action::kReceive || action == Action::kProbe) {
      AddReceive(call, slice, operation);
    } else if (action == Action::kCollective) {
      AddCollective(call, slice, operation);
    }
  }
}

[[gnu::always_inline]] inline void RankSweep::End(const CallSpan& call, const Slice& slice) {
  for (const Operation& operation : slice.operations) {
    if (operation.shape->action != Action::kReceive) continue;
    if (operation.outcome == Outcome::kCancelled) receives_.Cancel(TakeOrder(operation.request));
    if (!SideOf(operation)) continue;
    MessageEnd receive{
        .channel = ChannelOf(rank_, *operation.shape),
        .call = operation.outcome == Outcome::kDone ? call : CallSpan{.track = call.track},
        .other_call = call,
        .time_ns = slice.end_ns,
        .ticks = slice.end_ticks,
        .position = PositionOf(slice, operation),
        .bytes = BytesOf(*operation.shape),
        .number = operation.Number()};
    if (operation.stage == Operation::Stage::kCompleted) {
      receives_.Complete(TakeOrder(operation.request), receive);
    } else {
      receives_.AddBlocking(receive, slice.begin_ns);
    }
  }
}

void RankSweep::Show(uint32_t track, const SliceBatch& batch, size_t first, size_t last) {
  if (first == 0 && batch.resumption) {
    has_stopped_matching_ = has_stopped_matching_ || batch.resumption->unforeseen;
    posting_order_.clear();
    ThreadAt(track - first_track_).polls.Forget();
    receives_.Resume(batch.resumption->unlisted_receives);
    for (const auto& [request, shape] : batch.resumption->open_receives) {
      if (!IsPeer(shape.peer)) continue;
      receives_.Reopen(PostingOrder(request),
                       {shape.communicator, shape.peer, static_cast<int32_t>(rank_), shape.tag},
                       BytesOf(shape), first_track_);
    }
  }
  for (ShardObserver* observer : shard_.observers)
    observer->OnSlices({index_, track, batch, first, last});
}

int64_t RankSweep::AdvanceAlone(size_t slices) {
  SliceBatch& batch = shard_.batch;
  Thread& thread = ThreadAt(0);
  if (!thread.reader.Read(batch, slices)) return kNeverNs;
  Show(first_track_, batch, 0, batch.size);
  for (size_t at = 0; at < batch.size; ++at) {
    const Slice slice = batch[at];
    const CallSpan call = CallOf(thread, first_track_, slice);
    Begin(call, slice);
    End(call, slice);
  }
  return batch.end_ns[batch.size - 1];
}

int64_t RankSweep::TakeTurn(uint32_t index) {
  Thread& thread = ThreadAt(index);
  const uint32_t track = first_track_ + index;
  if (thread.at < thread.batch.size && !std::exchange(thread.has_begun, true)) {
    Show(track, thread.batch, thread.at, thread.at + 1);
    thread.call = CallOf(thread, track, thread.batch[thread.at]);
    Begin(thread.call, thread.batch[thread.at]);
    return thread.batch.end_ns[thread.at];
  }
  if (std::exchange(thread.has_begun, false)) End(thread.call, thread.batch[thread.at++]);
  if (thread.at < thread.batch.size) return thread.batch.begin_ns[thread.at];
  thread.at = 0;
  if (thread.reader.Read(thread.batch, SliceReader::kBatchSlices)) return thread.batch.begin_ns[0];
  threads_[index].reset();
  return kNeverNs;
}

int64_t RankSweep::Advance(size_t slices) {
  if (threads_.size() == 1) {
    if (const int64_t reached_ns = AdvanceAlone(slices); reached_ns != kNeverNs) return reached_ns;
    turns_.pop();
  }
  for (size_t turns = 2 * slices; !turns_.empty();) {
    if (turns == 0) return turns_.top().first;
    const uint32_t thread = turns_.top().second;
    turns_.pop();
    int64_t next_ns = 0;
    do {
      next_ns = TakeTurn(thread);
    } while (--turns != 0 && next_ns != kNeverNs &&
             (turns_.empty() || next_ns <= turns_.top().first));
    if (next_ns != kNeverNs) turns_.emplace(next_ns, thread);
  }
  receives_.Finish();
  return kNeverNs;
}

}  // namespace libprof
