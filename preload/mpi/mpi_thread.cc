#include "preload/mpi/mpi_thread.h"

#include <utility>

#include "collector/guards.h"
#include "collector/log.h"
#include "preload/mpi/hooks.h"

namespace libprof::mpi {
namespace {

constexpr size_t kMaxListedReceives = 256;
constexpr size_t kMaxListedCommunicators = 64;

ShapeKey KeyOf(const Call& call, const Operation& operation) {
  const Communicator* communicator = operation.communicator;
  return {.return_address = call.return_address,
          .function = call.function,
          .communicator = communicator != nullptr ? communicator->info().id : 0,
          .action = static_cast<uint16_t>(operation.action),
          .flags = operation.flags,
          .peer = static_cast<int32_t>(operation.peer),
          .tag = static_cast<int32_t>(operation.tag),
          .bytes = operation.bytes,
          .received_bytes = operation.received_bytes};
}

}  // namespace

MpiThread::MpiThread(Session& session, uint64_t begin_ticks)
    : session_(session),
      abi_(session.library.abi()),
      recorder_(*session.file, begin_ticks, session.concurrent, this) {
  if (site_finder_ != nullptr) recorder_.ExpectPaths();
  ListCommunicators();
}

uintptr_t MpiThread::LocatePath(uintptr_t return_address) noexcept {
  return site_finder_->Locate(return_address);
}

Address MpiThread::Neutral(int64_t peer, int64_t tag) const noexcept {
  Address address;
  if (peer >= 0) address.peer = static_cast<int32_t>(peer);
  if (peer == abi_.any_source) address.peer = kAnyPeer;
  if (peer == abi_.proc_null) address.peer = kNullPeer;
  if (tag >= 0) address.tag = static_cast<int32_t>(tag);
  if (tag == abi_.any_tag) address.tag = kAnyTag;
  return address;
}

CallTarget MpiThread::Neutral(const CallTarget& target) const noexcept {
  const Address address = Neutral(target.peer, target.tag);
  return {target.communicator_handle, address.peer, address.tag,
          Neutral(target.sending.peer, target.sending.tag)};
}

void MpiThread::Enter(Call& call, const CallTarget& target) noexcept {
  recorder_.Enter(call, Neutral(target));
}

void MpiThread::Describe(const Call& call, const CallTarget& target) noexcept {
  recorder_.Describe(call, Neutral(target));
}

void MpiThread::NoteOtherProbed(const Arguments& asked) noexcept {
  probed_ = asked;
  recorder_.pending().probed = {std::max<uint64_t>(recorder_.last_ticks(), 1),
                                abi_.Clean(asked.comm), Neutral(asked.peer, asked.tag)};
}

// MPI's start and end are always kept: they say how long the rank ran, and that it finished.
bool MpiThread::IsPaused(Action action) const noexcept {
  return session_.paused || (!session_.file->window().IsOpen() && action != Action::kStartup);
}

void MpiThread::GiveUp() noexcept {
  recorder_.Abandon();
  log::WarnOnce("out of memory: a thread's further calls are counted but not recorded");
}

Communicator* MpiThread::Find(const Object& object, const Call& call) {
  const Handle key = object.Key(abi_);
  CachedCommunicator& cached = communicators_[HandleHash()(key) % communicators_.size()];
  if (cached.handle == key && cached.epoch == epoch_) return cached.communicator.get();
  const ErrnoGuard errno_guard;
  CommunicatorTable& table = session_.communicators;
  CommunicatorTable::Pointer found = object.kind == ObjectKind::kCommunicator
                                         ? table.FindOrAdopt(key, call.begin_ticks)
                                         : table.Find(key);
  if (!found) return nullptr;
  // One that was freed during the call serves for this call only.
  if (table.Find(key) != found) ++handle_epoch;
  cached = {key, epoch_, std::move(found)};
  return cached.communicator.get();
}

Communicator& MpiThread::Resolve(Handle handle, const Call& call) {
  return *Find({ObjectKind::kCommunicator, handle}, call);
}

int32_t MpiThread::WorldPeer(int peer, Communicator* communicator) const {
  if (peer == kNoArgument || communicator == nullptr) return kNoPeer;
  if (peer == abi().any_source) return kAnyPeer;
  if (peer == abi().proc_null) return kNullPeer;
  if (peer == abi().root) return session_.worlds.rank();
  return communicator->WorldRank(peer);
}

inline const CachedShape& MpiThread::Intern(const ShapeKey& key, Communicator* communicator) {
  const CachedShape* shape = recorder_.FindShape(key);
  return shape != nullptr ? *shape : Define(key, communicator);
}

const CachedShape& MpiThread::Define(const ShapeKey& key, Communicator* communicator) {
  const ErrnoGuard errno_guard;
  // A call from a new place may be the first sign of a new module.
  if (!recorder_.KnowsSite(key)) HookNewModules();
  Shape shape{.action = static_cast<Action>(key.action),
              .flags = static_cast<uint8_t>(key.flags),
              .communicator = key.communicator,
              .peer = WorldPeer(key.peer, communicator),
              .tag = std::max(key.tag, kNoTag),
              .bytes = key.bytes,
              .received_bytes = key.received_bytes};
  if (key.tag == abi().any_tag) shape.tag = kAnyTag;
  if (communicator == nullptr) return recorder_.DefineShape(key, shape, nullptr);
  if (!recorder_.KnowsCommunicator(key.communicator)) {
    recorder_.DefineCommunicator(communicator->Definition());
  }
  return recorder_.DefineShape(key, shape, communicator->CounterFor(shape));
}

inline void MpiThread::Number(const CachedShape& shape, Communicator* communicator,
                              const void* request) noexcept {
  if (request != nullptr) return Open(shape.key, shape.counter, communicator, request);
  recorder_.AddNumber(shape.counter);
}

// MPI shares a handle only among requests that were over when they were posted, so that is true of
// all but a receive from a real peer, whose end we will not see.
void MpiThread::EndAtOnce(uint64_t request, const ShapeKey& key, ChannelCounter* counter) noexcept {
  recorder_.AddCompletion(request);
  if (key.action != static_cast<uint16_t>(Action::kReceive) || key.peer == abi().proc_null) return;
  recorder_.AddOutcome(Outcome::kFreed);
  recorder_.AddNumber(counter);
}

void MpiThread::AddCall(const Call& call, const Operation& operation, const Arguments* arguments,
                        const void* request) {
  recorder_.SetPaused(IsPaused(operation.action));
  recorder_.BeginCall();
  const CachedShape& shape = Intern(KeyOf(call, operation), operation.communicator);
  recorder_.AddCall(call, shape);
  if (arguments != nullptr) memo_.Put(*arguments, Era(epoch_), shape, operation.communicator);
  Number(shape, operation.communicator, request);
}

void MpiThread::AddPoll(const Call& call, Handle comm) {
  Communicator* communicator = comm != 0 ? &Resolve(comm, call) : nullptr;
  recorder_.SetPaused(IsPaused(Action::kNone));
  recorder_.BeginPoll();
  const CachedShape& shape = Intern(KeyOf(call, {.communicator = communicator}), communicator);
  recorder_.AddPoll(call, shape);
  memo_.Put({comm}, Era(epoch_), shape, communicator);
}

void MpiThread::AddPlainCall(const Call& call, int result) {
  AddCall(call, {.flags = result != 0 ? kFailed : uint8_t{0}});
}

inline void MpiThread::BeginStep(const Call& call) {
  if (recorder_.BeginStep()) [[unlikely]] {
    recorder_.ContinueCall(call, Intern(KeyOf(call, {}), nullptr));
  }
}

void MpiThread::AddStep(const Call& call, const Operation& operation, const void* request) {
  BeginStep(call);
  const CachedShape& shape = Intern(KeyOf(call, operation), operation.communicator);
  recorder_.AddStep(shape);
  Number(shape, operation.communicator, request);
}

void MpiThread::Redefine(const Call& call, Communicator& communicator) {
  BeginStep(call);
  recorder_.DefineCommunicator(communicator.Definition());
}

inline void MpiThread::AddArrival(const Request& request, const void* status) {
  if ((request.key.flags & kAsPosted) != 0) return recorder_.AddNumber(request.counter);
  const Status arrived = abi().ReadStatus(status);
  if (arrived.cancelled) [[unlikely]] {
    recorder_.AddOutcome(Outcome::kCancelled);
    return;
  }
  const ShapeKey& posted = request.key;
  if (ArrivedAs(posted, status)) return recorder_.AddNumber(request.counter);
  ShapeKey key = posted;
  // Only a wildcard's is taken from the status: not every library fills it in after an error.
  if (posted.peer == abi().any_source) key.peer = static_cast<int32_t>(arrived.source);
  if (posted.tag == abi().any_tag) key.tag = static_cast<int32_t>(arrived.tag);
  key.bytes = arrived.bytes;
  const CachedShape& shape = Intern(key, request.communicator);
  recorder_.AddStatus(shape);
  recorder_.AddNumber(shape.counter);
}

void MpiThread::AddAnyCompletion(const Call& call, Handle request, uint64_t newest,
                                 const void* status) {
  const std::optional<Request> taken = session_.requests.Take(request, newest, recorder_.thread());
  if (!taken) return;
  const Request& open = *taken;
  BeginStep(call);
  if (open.chunk_stamp != recorder_.chunk_stamp()) [[unlikely]] {
    recorder_.AddOpenRequest(open.id, Intern(open.key, open.communicator));
  }
  recorder_.AddCompletion(open.id);
  const bool receives = open.IsReceive() && open.key.peer != abi().proc_null;
  if (status == nullptr) [[unlikely]] {
    recorder_.AddOutcome(Outcome::kFreed);
    if (receives) recorder_.AddNumber(open.counter);
  } else if (receives) {
    AddArrival(open, status);
  } else if (open.cancelled_id == open.id &&
             open.key.action == static_cast<uint16_t>(Action::kSend) &&
             abi().ReadStatus(status).cancelled) {
    const ErrnoGuard errno_guard;
    recorder_.AddCancelledSend(open.id, open.counter);
  }
}

// Receives are matched in posting order, so a reader that starts here must know which are open.
void MpiThread::WritePreamble() {
  const ErrnoGuard errno_guard;
  open_receives_.reserve(kMaxListedReceives);
  size_t unlisted = session_.requests.ListReceives(open_receives_);
  for (const Request& open : open_receives_) {
    if (recorder_.HasRoomForPreamble()) {
      recorder_.AddOpenRequest(open.id, Intern(open.key, open.communicator));
      --unlisted;
    }
  }
  open_receives_.clear();
  if (unlisted != 0) recorder_.AddUnlistedReceives(unlisted);
  ListCommunicators();
}

// A rank may hang in its first call on one, or by not making it, long after the chunk that made it
// has been dropped. Where there are many, they take turns.
void MpiThread::ListCommunicators() {
  for (const auto& live : session_.communicators.List(last_listed_, kMaxListedCommunicators)) {
    if (!recorder_.HasRoomForPreamble()) return;
    last_listed_ = live->info().id;
    if (!recorder_.KnowsCommunicator(last_listed_))
      recorder_.DefineCommunicator(live->Definition());
  }
}

MpiThread::Scratch MpiThread::BorrowScratch(size_t bytes) noexcept {
  Scratch scratch = std::exchange(spare_, {});
  if (scratch.bytes >= bytes) return scratch;
  const ErrnoGuard errno_guard;
  std::free(scratch.memory);
  scratch.memory = std::malloc(2 * bytes);
  if (scratch.memory != nullptr) return {scratch.memory, 2 * bytes};
  Guarded([] { throw std::bad_alloc(); });
  return {};
}

void MpiThread::ReturnScratch(Scratch scratch) noexcept {
  if (void* other = std::exchange(spare_, scratch).memory) {
    const ErrnoGuard errno_guard;
    std::free(other);
  }
}

}  // namespace libprof::mpi
