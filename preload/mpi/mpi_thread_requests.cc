// How MpiThread follows requests from their posting to their end.

#include <span>

#include "collector/guards.h"
#include "preload/mpi/mpi_thread.h"

namespace libprof::mpi {
namespace {

[[gnu::always_inline]] inline void AddAwaited(const Request& open, Awaited& awaited) noexcept {
  constexpr uint64_t kBits = 64;
  if (open.IsCancelled() && open.IsReceive()) [[unlikely]]
    return;
  if (const uint64_t age = awaited.newest - open.id; age < kBits) [[likely]] {
    awaited.recent |= uint64_t{1} << age;
    return;
  }
  ++awaited.older;
  awaited.oldest = std::min(awaited.oldest, open.id);
}

}  // namespace

Request* MpiThread::FindRequest(Handle handle, uint64_t ticks) {
  if (handle == abi_.request_null) return nullptr;
  const auto find = [&] {
    return OpenRequests::Locked(requests_)->Find(handle, ticks, recorder_.thread());
  };
  if (Request* own = find()) return own;
  return session_.requests.JoinIfElsewhere(requests_, handle, ticks) ? find() : nullptr;
}

void MpiThread::RecordStarts(const Call& call, const void* requests, size_t count) noexcept {
  Record(call, [&]() LIBPROF_INLINE {
    AddBareCall(call);
    CallRecorder& recorder = recorder_;
    const uint64_t epoch = session_.persistent.epoch();
    for (size_t at = 0; at < count; ++at) {
      const Handle request = abi_.HandleAt(requests, at);
      const MemoKey key{.comm = request, .count = 1};
      const CallMemo::Entry* entry = Recall(call, key, epoch);
      if (entry != nullptr && recorder.HasRoom()) [[likely]] {
        const bool is_receive = entry->shape->key.action() == Action::kReceive;
        recorder.AddStep(*entry->shape);
        if (!is_receive) recorder.AddNumber(*entry->shape->counter, entry->weight);
        Open(recorder, call, *entry, is_receive, request);
      } else if (const std::optional<Operation> plan = session_.persistent.Find(request)) {
        AddStep(call, *plan, &request);
        Memorize(key, epoch);
      }
    }
  });
}

bool MpiThread::ForgetPlan(Handle request) noexcept {
  last_planned_ = session_.persistent.Take(request);
  return last_planned_ != nullptr;
}

void MpiThread::NoteAwaited(const Handle* requests, size_t count) noexcept {
  const uint64_t newest = requests_.last_id();
  Awaited awaited{.newest = newest, .oldest = kNow};
  const Handle* handle = requests;
  for (const OpenRequests::Locked table(requests_); handle != requests + count; ++handle) {
    if (*handle == abi_.request_null) continue;
    const Request* open = table->Find(*handle, kNow, recorder_.thread());
    if (open == nullptr || open->id > newest) [[unlikely]]
      break;
    AddAwaited(*open, awaited);
  }
  if (handle != requests + count) [[unlikely]]
    return NoteOthersAwaited(requests, count);
  recorder_.pending().awaited = awaited;
}

// Some may be another thread's, whose ids may be higher than all of this one's.
void MpiThread::NoteOthersAwaited(const Handle* requests, size_t count) noexcept {
  Guarded([&] {
    Awaited awaited{.oldest = kNow};
    for (const Handle handle : std::span(requests, count)) {
      if (const Request* open = FindRequest(handle, kNow))
        awaited.newest = std::max(awaited.newest, open->id);
    }
    for (const Handle handle : std::span(requests, count)) {
      if (const Request* open = FindRequest(handle, kNow)) AddAwaited(*open, awaited);
    }
    recorder_.pending().awaited = awaited;
  });
}

void MpiThread::NoteAnyAwaited() noexcept {
  const OpenRequests::Locked table(requests_);
  recorder_.pending().awaited = {.newest = kNow,
                               .older = table->open_receives() + table->open_sends()};
}

void MpiThread::RecordTesting(const Call& call, uint64_t subject, const Handle* requests,
                              size_t count) noexcept {
  // Draining a longer array by tests would look each request up again and again.
  constexpr size_t kMaxLookedUp = 64;
  Record(call, [&] {
    if (recorder_.TryAddPoll(call, SubjectOf(call, subject))) return;
    Polled* polled = AddPoll(call, subject, nullptr);
    if (polled == nullptr) return;
    if (requests == nullptr || count > kMaxLookedUp) {
      polled->kinds |= Polled::kOtherRequests;
      return;
    }
    for (size_t at = 0; at < count; ++at) {
      if (const Request* open = FindRequest(requests[at], kNow))
        recorder_.AddPolledRequest(open->id);
    }
  });
}

// MPI shares a handle only among requests that were over when they were posted, so that is true of
// all but a receive from a real peer, whose end we will not see.
void MpiThread::EndAtOnce(uint64_t request, bool receives, ChannelCounter& counter,
 uint64_t weight) noexcept {
  recorder_.AddCompletion(request);
  if (!receives) return;
  recorder_.AddOutcome(Outcome::kFreed);
  recorder_.AddNumber(counter, weight);
}

// It succeeds where nothing has to be defined, and so may run under the table's lock.
[[gnu::always_inline]] inline bool MpiThread::TryAddCompletion(CallRecorder& recorder, const Request& open,
                                                               const void* status) noexcept {
  if (open.chunk_stamp != recorder.chunk_stamp() || !recorder.HasRoom()) [[unlikely]]
    return false;
  if (!open.IsReceive()) {
    recorder.AddCompletion(open.id);
    return true;
  }
  const Status arrived = abi_.ReadStatus(status);
  if (ShapeKey::Ends(arrived.source, arrived.tag) != open.key.ends ||
      arrived.bytes != open.key.bytes || arrived.cancelled)
    return false;
  recorder.AddCompletion(open.id);
  recorder.AddNumber(*open.counter, open.weight);
  return true;
}

[[gnu::always_inline]] inline void MpiThread::AddArrival(const Request& request,
                                                         const void* status) {
  const ShapeKey& posted = request.key;
  if ((posted.flags() & kAsPosted) != 0) return recorder_.AddNumber(*request.counter, request.weight);
  const Status arrived = abi_.ReadStatus(status);
  if (arrived.cancelled) [[unlikely]]
    return recorder_.AddOutcome(Outcome::kCancelled);
  // Only a wildcard's is taken from the status: not every library fills it in after an error.
  const ShapeKey key{
      posted.return_address,
      posted.function,
      posted.kind,
      ShapeKey::Ends(posted.peer() == abi_.any_source ? arrived.source : posted.peer(),
                     posted.tag() == abi_.any_tag ? arrived.tag : posted.tag()),
      arrived.bytes,
      posted.received_bytes};
  if (key == posted) return recorder_.AddNumber(*request.counter, request.weight);
  const ShapeId& shape = Intern(key, request.communicator);
  recorder_.AddStatus(shape);
  recorder_.AddNumber(*shape.counter, WeightOf(key.tag()));
}

// The request is still in its table, which keeps its communicator. No other thread changes it.
void MpiThread::AddCompletion(const Call& call, const Request& open, const void* status) {
  BeginStep(call);
  if (open.chunk_stamp == recorder_.chunk_stamp()) [[likely]] {
    recorder_.AddCompletion(open.id);
  } else {
    recorder_.AddCompletion(open.id, Intern(open.key, open.communicator));
  }
  const bool receives = open.IsReceive() && open.key.peer() != abi_.proc_null;
  if (status == nullptr) [[unlikely]] {
    recorder_.AddOutcome(Outcome::kFreed);
    if (receives) recorder_.AddNumber(*open.counter, open.weight);
  } else if (receives) {
    AddArrival(open, status);
  } else if (open.IsCancelled() && open.key.action() == Action::kSend &&
             abi_.ReadStatus(status).cancelled) {
    const ErrnoGuard errno_guard;
    recorder_.AddCancelledSend(open.id, *open.counter, open.weight);
  }
}

void MpiThread::AddCompletion(const Call& call, Handle handle, const void* status) {
  Request* open = FindRequest(handle, Horizon(call.begin_ticks));
  if (open == nullptr) return;
  AddCompletion(call, *open, status);
  OpenRequests::Locked(requests_)->Remove(*open);
}

[[gnu::always_inline]] inline void MpiThread::AddCompletions(const Call& call, Ended ended) {
  const uint64_t ticks = Horizon(call.begin_ticks);
  CallRecorder& recorder = recorder_;
  Request* last = nullptr;
  for (size_t at = 0;; ++at) {
    Handle handle = 0;
    Request* open = nullptr;
    {
      const OpenRequests::Locked table(requests_);
      if (last != nullptr) table->Remove(*last);
      for (; at < ended.done; ++at) {
        const size_t index = ended.IndexAt(at);
        if (index >= ended.count) continue;
        handle = ended.handles[index];
        if (handle == abi_.request_null) continue;
        open = table->Find(handle, ticks, recorder_.thread());
        if (open == nullptr || !TryAddCompletion(recorder, *open, abi_.StatusAt(ended.statuses, at))) break;
        table->Remove(*open);
      }
    }
    if (at >= ended.done) return;
    last = open != nullptr ? open : FindRequest(handle, ticks);
    if (last != nullptr) AddCompletion(call, *last, abi_.StatusAt(ended.statuses, at));
  }
}

void MpiThread::RecordCompletions(const Call& call, const Ended& ended) noexcept {
  Record(call, [&]() LIBPROF_INLINE {
    AddBareCall(call);
    AddCompletions(call, ended);
  });
}

}  // namespace libprof::mpi
