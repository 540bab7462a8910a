// MpiThread's part of the hot path, which is inlined into every wrapper.
// Only mpi_thread.h includes this file, and the functions are described there.
#pragma once

#include "preload/mpi/mpi_thread.h"

namespace libprof::mpi {

[[gnu::always_inline]] inline uintptr_t MpiThread::Locate(const void* return_address) noexcept {
  const auto site = reinterpret_cast<uintptr_t>(return_address);
  if (site_finder_ == nullptr) [[likely]]
    return site;
  return LocatePath(site);
}

template <typename Work>
[[gnu::always_inline]] inline void MpiThread::Guarded(Work work) noexcept {
  // Null if this thread gave up, or forked, in a callback of the call being recorded.
  if (ready_thread == nullptr) [[unlikely]]
    return;
  ready_thread = nullptr;
  std::atomic_signal_fence(std::memory_order_seq_cst);
  try {
    work();
  } catch (const std::exception&) {
    GiveUp();
    return;
  }
  std::atomic_signal_fence(std::memory_order_seq_cst);
  ready_thread = this;
}

template <typename Work>
[[gnu::always_inline]] inline void MpiThread::Record(const Call& call, Work work) noexcept {
  Guarded([&]() LIBPROF_INLINE {
    if (!IsCurrent()) [[unlikely]]
      Refresh();
    work();
    recorder_.Commit(call);
  });
}

template <bool kPlain, typename Add>
[[gnu::always_inline]] inline bool MpiThread::TryRecord(const Call& call, Add add) noexcept {
  if (ready_thread == nullptr) [[unlikely]]
    return false;
  ready_thread = nullptr;
  std::atomic_signal_fence(std::memory_order_seq_cst);
  CallRecorder& recorder = recorder_;
  const bool added = add(recorder);
  if (added) [[likely]]
    recorder.Commit<kPlain>(call);
  std::atomic_signal_fence(std::memory_order_seq_cst);
  ready_thread = this;
  return added;
}

[[gnu::always_inline]] inline void MpiThread::Memorize(const MemoKey& key,
                                                       uint64_t epoch) noexcept {
  if (const ShapeTable::Entry* shape = recorder_.EntryOf(*last_shape_)) {
    memo_.Put(CallMemo::Entry{EraSeen(epoch), key, shape, last_communicator_,
                              WeightOf(shape->key.tag())});
  }
}

template <Action kAction>
[[gnu::always_inline]] inline bool MpiThread::TryRepeatCall(CallRecorder& recorder,
                                                            const Call& call,
                                                            const CallMemo::Entry* entry) noexcept {
  if (entry == nullptr || !recorder.TryAddCall(call, *entry->shape)) [[unlikely]]
    return false;
  if (kAction != Action::kNone) recorder.AddNumber(*entry->shape->counter, entry->weight);
  return true;
}

template <Action kAction>
[[gnu::always_inline]] inline bool MpiThread::TryRepeatPost(CallRecorder& recorder,
                                                            const Call& call,
                                                            const CallMemo::Entry* entry,
                                                            const void* request) noexcept {
  constexpr bool kReceives = kAction == Action::kReceive;
  constexpr Action kNumbered = kReceives ? Action::kNone : kAction;
  if (!TryRepeatCall<kNumbered>(recorder, call, entry)) [[unlikely]]
    return false;
  OpenRecalled<kReceives>(*entry, abi_.HandleAt(request, 0), call.end_ticks);
  return true;
}

template <Action kAction>
[[gnu::always_inline]] inline bool MpiThread::TryVaryCall(CallRecorder& recorder, const Call& call,
                                                          const MemoKey& key, uint64_t epoch,
                                                          int64_t peer, int64_t tag, uint64_t count,
                                                          const void* request) noexcept {
  const CallMemo::Varying* entry =
      memo_.FindVarying(call.function, call.return_address, key, Era(epoch));
  if (entry == nullptr) return false;
  const uint32_t communicator = entry->communicator->info().id;
  const OperationChannel channel =
      channels_.Known(communicator, static_cast<int32_t>(peer), kAction, static_cast<int32_t>(tag));
  const uint64_t bytes = count * entry->type_bytes;
  if (channel.counter == nullptr ||
      !recorder.TryAddVaryingCall(call, *entry->family, channel, bytes))
    return false;
  const uint64_t weight = WeightOf(tag);
  if (request == nullptr || kAction != Action::kReceive)
    recorder.AddNumber(*channel.counter, weight);
  if (request == nullptr) return true;
  Open({.counter = channel.counter, .chunk_stamp = recorder.chunk_stamp()},
       {call.return_address, call.function,
        ShapeKey::Kind(communicator, kAction, static_cast<uint8_t>(key.ends)),
        ShapeKey::Ends(peer, tag), bytes},
       entry->communicator, weight, abi_.HandleAt(request, 0), call.end_ticks);
  return true;
}

template <bool kSpins>
[[gnu::always_inline]] inline bool MpiThread::TryRecordUntimedPoll(const Call& call,
                                                                   uint64_t subject) noexcept {
  return TryRecord<kSpins>(call, [&](CallRecorder& recorder) LIBPROF_INLINE {
    return IsCurrent() &&
           (kSpins ? recorder.TrySpin(call) : recorder.TryAddUntimedPoll(call, subject));
  });
}

[[gnu::always_inline]] inline void MpiThread::NoteProbed(const Arguments& asked) noexcept {
  Probed& probed = recorder_.pending().probed;
  const Probed now{std::max<uint64_t>(recorder_.last_ticks(), 1), abi_.Clean(asked.comm),
                   AddressOf(asked.peer, asked.tag)};
  if (now.communicator_handle != probed.communicator_handle ||
      std::bit_cast<uint64_t>(now.address) != std::bit_cast<uint64_t>(probed.address))
    probed = now;
}

[[gnu::always_inline]] inline void MpiThread::AddCall(const Call& call, const Operation& operation,
                                                      const void* request) {
  recorder_.BeginCall(call);
  const ShapeKey key = KeyOf(call, operation);
  const ShapeId& shape = Intern(key, operation.communicator);
  recorder_.AddCall(call, shape);
  Number(call, key, shape, operation.communicator, request);
}

[[gnu::always_inline]] inline void MpiThread::AddBareCall(const Call& call, int result) {
  if (result == 0 && TryRepeatCall<Action::kNone>(recorder_, call, Recall(call, {}))) [[likely]]
    return;
  AddPlainCall(call, result);
  if (result == 0) Memorize({});
}

[[gnu::always_inline]] inline void MpiThread::AddOperation(const Call& call,
                                                           const Operation& operation,
                                                           const void* request) {
  BeginOperation(call);
  const ShapeKey key = KeyOf(call, operation);
  const ShapeId& shape = Intern(key, operation.communicator);
  recorder_.AddOperation(shape);
  Number(call, key, shape, operation.communicator, request);
}

[[gnu::always_inline]] inline ShapeKey MpiThread::KeyOf(const Call& call,
                                                        const Operation& operation) noexcept {
  const Communicator* communicator = operation.communicator;
  return {.return_address = call.return_address,
          .function = call.function,
          .kind = ShapeKey::Kind(communicator != nullptr ? communicator->info().id : 0,
                                 operation.action, operation.flags),
          .ends = ShapeKey::Ends(operation.peer, operation.tag),
          .bytes = operation.bytes,
          .received_bytes = operation.received_bytes};
}

[[gnu::always_inline]] inline const ShapeId& MpiThread::Intern(const ShapeKey& key,
                                                               Communicator* communicator) {
  if (const ShapeId* shape = recorder_.FindShape(key)) [[likely]]
    return *shape;
  // A copy, so that the key itself can stay in registers.
  return Define(
      {key.return_address, key.function, key.kind, key.ends, key.bytes, key.received_bytes},
      communicator);
}

[[gnu::always_inline]] inline void MpiThread::Number(const Call& call, const ShapeKey& key,
                                                     const ShapeId& shape,
                                                     Communicator* communicator,
                                                     const void* request) noexcept {
  last_shape_ = &shape;
  last_communicator_ = communicator;
  const bool is_receive = key.action() == Action::kReceive;
  const uint64_t weight = WeightOf(key.tag());
  // A posted receive's channel is settled only when it completes.
  if (key.action() != Action::kNone && (request == nullptr || !is_receive))
    recorder_.AddNumber(*shape.counter, weight);
  if (request == nullptr) return;
  Open(shape, key, communicator, weight, abi_.HandleAt(request, 0), call.end_ticks);
}

}  // namespace libprof::mpi
