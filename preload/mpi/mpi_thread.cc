#include "preload/mpi/mpi_thread.h"

#include <utility>

#include "collector/errno_guard.h"
#include "collector/log.h"

namespace libprof::mpi {
namespace {

constexpr size_t kMaxListedReceives = 256;

}  // namespace

MpiThread::MpiThread(Session& session, uint64_t begin_ticks)
    : session_(session), recorder_(*session.file, begin_ticks, session.concurrent, this) {}

void MpiThread::GiveUp() noexcept {
  recorder_.Abandon();
  log::WarnOnce("out of memory: a thread's further calls are counted but not recorded");
}

void MpiThread::Refill(CachedCommunicator& cached, Handle handle, const Call& call) {
  const ErrnoGuard errno_guard;
  CommunicatorTable& table = session_.communicators;
  const uint64_t epoch = table.epoch();
  CommunicatorTable::Pointer found = table.FindOrAdopt(handle, call.begin_ticks);
  // One that was freed during the call serves for this call only.
  const bool live = table.Find(handle) == found;
  cached = {handle, live ? epoch : 0, std::move(found)};
}

int32_t MpiThread::WorldPeer(int peer, Communicator* communicator) {
  if (peer == kNoArgument || communicator == nullptr) return kNoPeer;
  if (peer == abi().any_source) return kAnyPeer;
  if (peer == abi().proc_null) return kNullPeer;
  if (peer == abi().root) return library().Rank(abi().comm_world);
  return communicator->WorldRank(peer);
}

const CachedShape& MpiThread::Define(ShapeKey key, Communicator* communicator) {
  const ErrnoGuard errno_guard;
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
    recorder_.DefineCommunicator(communicator->info());
  }
  return recorder_.DefineShape(key, shape, communicator->CounterFor(shape));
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
  Number(shape, operation, request);
}

inline void MpiThread::AddArrival(const Request& request, const void* status) {
  const Status arrived = abi().ReadStatus(status);
  if (arrived.cancelled) [[unlikely]] {
    recorder_.AddOutcome(Outcome::kCancelled);
    return;
  }
  const ShapeKey& posted = request.key;
  if (arrived.source == posted.peer && arrived.tag == posted.tag && arrived.bytes == posted.bytes) {
    recorder_.AddNumber(request.counter);
    return;
  }
  ShapeKey key = posted;
  // Only a wildcard's is taken from the status: not every library fills it in after an error.
  if (posted.peer == abi().any_source) key.peer = arrived.source;
  if (posted.tag == abi().any_tag) key.tag = arrived.tag;
  key.bytes = arrived.bytes;
  const CachedShape& shape = Intern(key, request.communicator);
  recorder_.AddStatus(shape);
  recorder_.AddNumber(shape.counter);
}

void MpiThread::AddCompletion(const Call& call, Handle request, uint64_t newest,
                              const void* status) {
  Request open;  // NOLINT(cppcoreguidelines-pro-type-member-init): Take fills it.
  if (!session_.requests.Take(request, newest, this, open)) return;
  BeginStep(call);
  if (open.chunk_stamp != recorder_.chunk_stamp()) [[unlikely]] {
    recorder_.AddOpenRequest(open.id, Intern(open.key, open.communicator));
  }
  recorder_.AddCompletion(open.id);
  const bool receives = open.key.action == static_cast<uint16_t>(Action::kReceive) &&
                        open.key.peer != abi().proc_null;
  if (status == nullptr) [[unlikely]] {
    recorder_.AddOutcome(Outcome::kFreed);
    if (receives) recorder_.AddNumber(open.counter);
  } else if (receives) {
    AddArrival(open, status);
  }
  if (open.communicator != nullptr) open.communicator->AddUsers(-1, session_.concurrent);
}

// Receives are matched in posting order, so a reader that starts here must know which are open.
void MpiThread::WritePreamble() {
  const ErrnoGuard errno_guard;
  size_t unlisted = session_.requests.ListReceives(kMaxListedReceives, open_receives_);
  for (const Request& open : open_receives_) {
    if (recorder_.HasRoomForPreamble()) {
      recorder_.AddOpenRequest(open.id, Intern(open.key, open.communicator));
      --unlisted;
    }
    open.communicator->AddUsers(-1, session_.concurrent);
  }
  if (unlisted != 0) recorder_.AddUnlistedReceives(unlisted);
}

MpiThread::Scratch MpiThread::BorrowScratch(size_t bytes) noexcept {
  Scratch scratch = std::exchange(spare_, {});
  if (scratch.bytes >= bytes) return scratch;
  const ErrnoGuard errno_guard;
  std::free(scratch.memory);
  scratch.memory = std::malloc(2 * bytes);
  scratch.bytes = scratch.memory != nullptr ? 2 * bytes : 0;
  return scratch;
}

void MpiThread::ReturnScratch(Scratch scratch) noexcept {
  if (void* other = std::exchange(spare_, scratch).memory) {
    const ErrnoGuard errno_guard;
    std::free(other);
  }
}

}  // namespace libprof::mpi
