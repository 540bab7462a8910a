// How MpiThread follows requests from their posting to their end.

#include <span>

#include "collector/guards.h"
#include "preload/mpi/mpi_thread.h"

namespace libprof::mpi {
namespace {

constexpr uint64_t kRecentBits = 64;  // Of Awaited::recent.

[[gnu::always_inline]] inline void AddAwaited(const Request& open, Awaited& awaited) noexcept {
  if (open.IsCancelled() && open.IsReceive()) [[unlikely]]
    return;
  if (const uint64_t age = awaited.newest - open.id; age < kRecentBits) [[likely]] {
    awaited.recent |= uint64_t{1} << age;
    return;
  }
  ++awaited.older;
  awaited.oldest = std::min(awaited.oldest, open.id);
}

}  // namespace

void MpiThread::Open(const ShapeId& shape, const ShapeKey& key, Communicator* communicator,
                     uint64_t weight, Handle handle, uint64_t ticks) noexcept {
  const uint64_t id = requests_.NextId();
  recorder_.AddRequestId(id);
  const bool is_receive = key.action() == Action::kReceive;
  const OpenRequests::Locked table(requests_);
  if (Request* open = table->Add(handle, is_receive)) [[likely]] {
    // Word by word, as ShapeKey explains.
    open->counter = shape.counter;
    open->chunk_stamp = shape.chunk_stamp;
    open->key.return_address = key.return_address;
    open->key.function = key.function;
    open->key.kind = key.kind;
    open->key.ends = key.ends;
    open->key.bytes = key.bytes;
    open->key.received_bytes = key.received_bytes;
    open->communicator = communicator;
    open->weight = weight;
    open->id = id;
    open->posted_ticks = ticks;
    open->thread = recorder_.thread();
    return;
  }
  // The table has refused the request, so it is recorded as ending at once. MPI shares a handle
  // only among requests that were complete when they were posted, so that is the truth, except for
  // a receive from a real peer. Such a receive is marked as freed, since its end will not be seen.
  recorder_.AddCompletion(id);
  if (!is_receive || key.peer() == abi_.proc_null) return;
  recorder_.AddOutcome(Outcome::kFreed);
  recorder_.AddNumber(*shape.counter, weight);
}

// Its only call is a tail call, so the compiler need not save any register.
template <bool kReceives>
void MpiThread::OpenRecalled(const CallMemo::Entry& entry, Handle handle, uint64_t ticks) noexcept {
  OpenRequests::Share& own = requests_;
  const auto add = [&](RequestTable& table) LIBPROF_INLINE {
    if (!table.HasRoomFor(handle) || !recorder_.TryAddRequestId(own.last_id() + 1)) [[unlikely]]
      return false;
    Request& open = table.AddInRoom(handle, kReceives);
    static_cast<ShapeTable::Entry&>(open) = *entry.shape;
    open.communicator = entry.communicator;
    open.weight = entry.weight;
    open.id = own.NextId();
    open.posted_ticks = ticks;
    open.thread = recorder_.thread();
    return true;
  };
  if (own.WithOwn(add, false)) [[likely]]
    return;
  OpenAnyway(entry, handle, ticks);
}
template void MpiThread::OpenRecalled<false>(const CallMemo::Entry&, Handle, uint64_t) noexcept;
template void MpiThread::OpenRecalled<true>(const CallMemo::Entry&, Handle, uint64_t) noexcept;

void MpiThread::OpenAnyway(const CallMemo::Entry& entry, Handle handle, uint64_t ticks) noexcept {
  Open(*entry.shape, entry.shape->key, entry.communicator, entry.weight, handle, ticks);
}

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
        recorder.AddOperation(*entry->shape);
        if (entry->shape->key.action() == Action::kReceive) {
          OpenRecalled<true>(*entry, request, call.end_ticks);
        } else {
          recorder.AddNumber(*entry->shape->counter, entry->weight);
          OpenRecalled<false>(*entry, request, call.end_ticks);
        }
      } else if (const std::optional<Operation> plan = session_.persistent.Find(request)) {
        AddOperation(call, *plan, &request);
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
  const auto note = [&](RequestTable& table) LIBPROF_INLINE {
    Awaited awaited{.newest = newest, .oldest = kNow};
    for (const Handle handle : std::span(requests, count)) {
      const Request* open = table.FindOwn(handle);
      if (open == nullptr) [[unlikely]] {
        if (handle == abi_.request_null) continue;
        if ((open = table.Find(handle, kNow, recorder_.thread())) == nullptr) return false;
      }
      AddAwaited(*open, awaited);
    }
    recorder_.pending().awaited = awaited;
    return true;
  };
  if (!requests_.WithOwn(note, false)) [[unlikely]]
    NoteAwaitedAnywhere(requests, count);
}

// The slow form of NoteAwaited. Some of the requests may be another thread's, whose ids may be
// higher than all of this thread's.
void MpiThread::NoteAwaitedAnywhere(const Handle* requests, size_t count) noexcept {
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
  // A larger message may be copied by the test that finds it complete.
  constexpr uint64_t kMaxQuickBytes = 64 << 10;
  Record(call, [&] {
    if (recorder_.TryAddPoll(call, subject)) return;
    Polled* polled = AddPoll(call, subject, nullptr);
    if (polled == nullptr) return;
    if (requests == nullptr || count > kMaxLookedUp) {
      polled->kinds |= Polled::kOtherRequests;
      return recorder_.ExpectLongPoll();
    }
    for (size_t at = 0; at < count; ++at) {
      const Request* open = FindRequest(requests[at], kNow);
      if (open == nullptr) continue;
      recorder_.AddPolledRequest(open->id);
      if (open->key.bytes > kMaxQuickBytes || open->key.action() > Action::kReceive)
        recorder_.ExpectLongPoll();
    }
  });
}

// Adds the completions from `at` on, for as long as they went as posted and nothing has to be
// defined. It can therefore run under the table's lock. Returns the index at which it stopped.
[[gnu::always_inline]] inline size_t MpiThread::AddUsualCompletions(RequestTable& table,
                                                                    const Ended& ended,
                                                                    size_t at) noexcept {
  CallRecorder& recorder = recorder_;
  for (; at < ended.done; ++at) {
    const size_t index = ended.IndexAt(at);
    if (index >= ended.count) break;
    Request* open = table.FindOwn(ended.handles[index]);
    if (open == nullptr) [[unlikely]] {
      if (ended.handles[index] == abi_.request_null) continue;
      break;
    }
    if (open->chunk_stamp != recorder.chunk_stamp() || !recorder.HasRoom()) [[unlikely]]
      break;
    if (open->IsReceive()) {
      if (!abi_.HasArrivedAs(abi_.StatusAt(ended.statuses, at), open->key.peer(), open->key.tag(),
                             open->key.bytes))
        break;
      table.Remove(*open);
      recorder.AddCompletion(open->id);
      recorder.AddNumber(*open->counter, open->weight);
    } else {
      table.Remove(*open);
      recorder.AddCompletion(open->id);
    }
  }
  return at;
}

[[gnu::always_inline]] inline void MpiThread::AddArrival(const Request& request,
                                                         const void* status) {
  const ShapeKey& posted = request.key;
  if ((posted.flags() & kAsPosted) != 0)
    return recorder_.AddNumber(*request.counter, request.weight);
  const Status arrived = abi_.ReadStatus(status);
  if (arrived.cancelled) [[unlikely]]
    return recorder_.AddOutcome(Outcome::kCancelled);
  // The source and the tag are taken from the status only where the receive had a wildcard, since
  // not every library fills them in after an error.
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
  BeginOperation(call);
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

void MpiThread::AddCompletions(const Call& call, const Ended& ended, size_t at) {
  const auto add_usual = [&](RequestTable& table)
                             LIBPROF_INLINE { return AddUsualCompletions(table, ended, at); };
  for (; at < ended.done; at = requests_.WithOwn(add_usual, at)) {
    if (const size_t index = ended.IndexAt(at); index < ended.count)
      AddCompletion(call, ended.handles[index], abi_.StatusAt(ended.statuses, at));
    ++at;
  }
}

void MpiThread::RecordCompletions(const Call& call, const Ended& ended) noexcept {
  Record(call, [&]() LIBPROF_INLINE {
    AddBareCall(call);
    const size_t at = requests_.WithOwn(
        [&](RequestTable& table) LIBPROF_INLINE { return AddUsualCompletions(table, ended, 0); },
        size_t{0});
    if (at < ended.done) AddCompletions(call, ended, at);
  });
}

}  // namespace libprof::mpi
