// CallRecorder's part of the hot path, which is inlined into every wrapper.
// Only call_recorder.h includes this file, and the functions are described there.
#pragma once

#include "collector/call_recorder.h"

namespace libprof {

template <bool kPlain, typename ReadClock>
[[gnu::always_inline]] inline void CallRecorder::Enter(Call& call, const CallTarget& target,
                                                       ReadClock now) noexcept {
  if (!kPlain && !IsIdle() && IsNested(call.frame)) [[unlikely]] {
    call.busy_ticks = busy_ticks_;
    call.begin_ticks = now();
    return;
  }
  OpenCall& open = buffer_.header.open_call;
  open.function = call.function->name;
  open.return_address = call.return_address;
  open.communicator_handle = target.communicator_handle;
  open.address = AddressOf(target.peer, target.tag);
  if (!kPlain && path_bytes_ != 0) DescribePath(call.return_address);
  Reenter(call, now);
}

template <typename ReadClock>
[[gnu::always_inline]] inline void CallRecorder::Reenter(Call& call, ReadClock now) noexcept {
  BufferHeader& header = buffer_.header;
  open_frame_ = call.frame;
  call.busy_ticks = busy_ticks_;
  const uint64_t commit = Committed() + CommitWord::kInCall;
  header.open_call.begin_ticks = call.begin_ticks = now();
  __atomic_store_n(&header.commit, commit, __ATOMIC_RELEASE);
}

[[gnu::always_inline]] inline bool CallRecorder::BeginOperation() {
  if (HasRoom()) [[likely]]
    return false;
  EndChunk();
  return true;
}

template <typename Introduce>
[[gnu::always_inline]] inline const ShapeId& CallRecorder::DefineShape(
    const ShapeKey& key, const OperationChannel& channel, Introduce introduce) {
  ShapeTable::Family* family = shapes_.FindFamily(key);
  if (family == nullptr || family->chunk_stamp != chunk_stamp_) [[unlikely]] {
    introduce();
    family = &DefineFamily(key);
  }
  if (family->varying_chunks == 0) return DefineRepeating(key, channel, *family);
  return Vary(key, channel, *family);
}

[[gnu::always_inline]] inline void CallRecorder::AddCall(const Call& call,
                                                         const ShapeId& shape) noexcept {
  if (call.begin_ticks < last_ticks_) [[unlikely]]
    return AddEnclosingCall(call, shape);
  AddCallInOrder(call, shape);
  cursor_ = AddDifferences(cursor_, shape);
}

[[gnu::always_inline]] inline bool CallRecorder::TryAddCall(const Call& call,
                                                            const ShapeId& shape) noexcept {
  if (cursor_ >= quick_limit_ || call.begin_ticks < last_ticks_) [[unlikely]]
    return false;
  AddCallInOrder(call, shape);
  return true;
}

[[gnu::always_inline]] inline bool CallRecorder::TryAddVaryingCall(const Call& call,
                                                                   ShapeTable::Family& family,
                                                                   const OperationChannel& channel,
                                                                   uint64_t bytes) noexcept {
  const uint8_t varies = family.varies;
  const auto peer = static_cast<uint64_t>(channel.peer);
  const auto tag = static_cast<uint64_t>(channel.tag);
  auto& last = family.last;
  if (((varies & kPeerVaries) == 0 && peer != last[0]) ||
      ((varies & kTagVaries) == 0 && tag != last[1]) ||
      ((varies & kBytesVary) == 0 && bytes != last[2])) [[unlikely]]
    return false;
  const ShapeId shape{.id = static_cast<uint16_t>(family.varying),
                      .site = static_cast<uint16_t>(family.site)};
  if (!TryAddCall(call, shape)) [[unlikely]]
    return false;
  uint8_t* out = cursor_;
  if ((varies & kPeerVaries) != 0)
    out = encode::Difference(out, std::exchange(last[0], peer), peer);
  if ((varies & kTagVaries) != 0) out = encode::Difference(out, std::exchange(last[1], tag), tag);
  if ((varies & kBytesVary) != 0)
    out = encode::Difference(out, std::exchange(last[2], bytes), bytes);
  cursor_ = out;
  return true;
}

[[gnu::always_inline]] inline void CallRecorder::AddOperation(const ShapeId& shape) noexcept {
  const bool is_next = shape.id == std::exchange(last_shape_, shape.id) + 1;
  if (is_next && &shape != &varied_) return AddToSeries(Opcode::kNextOperations, operations_end_);
  cursor_ = AddDifferences(encode::Record(cursor_, Opcode::kOperation, shape.id), shape);
}

[[gnu::always_inline]] inline void CallRecorder::AddNumber(ChannelCounter& counter,
                                                           uint64_t weight) noexcept {
  constexpr auto kRelaxed = std::memory_order_relaxed;
  if (counter.mark.load(kRelaxed) != mark_) [[unlikely]]
    return AddContestedNumber(counter, weight);
  counter.next.store(counter.next.load(kRelaxed) + weight, kRelaxed);
}

[[gnu::always_inline]] inline bool CallRecorder::TryAddRequestId(uint64_t request) noexcept {
  if (request != last_request_ + 1) [[unlikely]]
    return false;
  last_request_ = request;
  return true;
}

[[gnu::always_inline]] inline void CallRecorder::AddCompletion(uint64_t request) noexcept {
  if (request == std::exchange(last_completed_, request) + 1)
    return AddToSeries(Opcode::kNextCompletions, completions_end_);
  cursor_ = encode::Completion(cursor_, last_request_ - request);
}

template <bool kPlain>
[[gnu::always_inline]] inline void CallRecorder::Commit(const Call& call) noexcept {
  if (!kPlain && open_frame_ != call.frame) [[unlikely]]
    return Publish();
  open_frame_ = 0;
  __atomic_store_n(&buffer_.header.commit, Committed(), __ATOMIC_RELEASE);
}

[[gnu::always_inline]] inline bool CallRecorder::TrySpin(const Call& call) noexcept {
  if (call.begin_ticks - last_ticks_ > PollTimer::kShortTicks || !timer_.TrySkip()) [[unlikely]]
    return false;
  CountPoll(*spin_.count, call.begin_ticks + 1, spin_.ticks);
  return true;
}

[[gnu::always_inline]] inline bool CallRecorder::TryAddUntimedPoll(const Call& call,
                                                                   uint64_t subject) noexcept {
  const KnownPoll& known = KnownPollOf(subject);
  if (known.subject != subject || known.run != run_ || !timer_.MaySkip() ||
      call.begin_ticks - last_ticks_ > PollTimer::kShortTicks)
    return false;
  Spin(call, subject, known.index, call.begin_ticks + 1);
  return TrySpin(call);
}

[[gnu::always_inline]] inline void CallRecorder::AddCallInOrder(const Call& call,
                                                                const ShapeId& shape) noexcept {
  const uint64_t duration = call.end_ticks - call.begin_ticks;
  const uint64_t gap = call.begin_ticks - last_ticks_;
  const uint32_t id = shape.id;
  last_ticks_ = call.end_ticks;
  busy_ticks_ += duration;
  totals_[shape.site].Add({1, duration});
  last_shape_ = id;
  cursor_ = encode::Call(cursor_, id, gap, duration);
}

[[gnu::always_inline]] inline void CallRecorder::AddToSeries(Opcode first, uint8_t*& end) noexcept {
  const auto head = static_cast<uint8_t>(static_cast<uint8_t>(first) << 2);
  uint8_t* const out = cursor_;
  if (out == end && out[-1] != head + ((kMaxInSeries - 1) << 2)) {
    out[-1] += 1 << 2;
  } else {
    cursor_ = end = out + 1;
    *out = head;
  }
}

[[gnu::always_inline]] inline void CallRecorder::CountPoll(PollCount& count, uint64_t end_ticks,
                                                           uint64_t duration) noexcept {
  buffer_.header.polls.end_ticks = last_ticks_ = end_ticks;
  std::atomic_signal_fence(std::memory_order_seq_cst);
  count.ticks += duration;
  ++count.calls;
  busy_ticks_ += duration;
}

}  // namespace libprof
