#include "preload/mpi/mpi_thread.h"

#include <utility>

#include "collector/guards.h"
#include "collector/log.h"
#include "preload/mpi/hooks.h"
#include "preload/thread_recorder.h"

namespace libprof::mpi {
namespace {

constexpr size_t kMaxListedReceives = 256;
constexpr size_t kMaxListedCommunicators = 64;

SpecialValues SpecialValuesOf(const Abi& abi) {
  return {abi.any_source, abi.proc_null, abi.any_tag};
}

}  // namespace

MpiThread::MpiThread(Session& session, ThreadRecorder& recorder, uint64_t begin_ticks)
    : session_(session),
      recorder_(recorder.OpenCalls(*session.file, begin_ticks, session.concurrent,
                                   static_cast<Preamble*>(this),
                                   SpecialValuesOf(session.library.abi()))),
      requests_(session.requests.Acquire()),
      abi_(session.library.abi()),
      meter_(*session.file),
      type_sizes_(session.library, session.freed_types),
      channels_(abi_, session.worlds.rank()) {
  if (site_finder_ != nullptr) recorder_.ExpectPaths();
  ListCommunicators();
}

MpiThread::~MpiThread() {
  DetachThread();
  session_.requests.Release(requests_);
  std::free(spare_.memory);
}

uintptr_t MpiThread::LocatePath(uintptr_t return_address) noexcept {
  return site_finder_->Locate(return_address);
}

void MpiThread::Refresh() {
  epoch_ = handle_epoch.load(std::memory_order_acquire);
  recorder_.SetPaused(session_.paused || !session_.file->window().IsOpen());
}

// MPI's start and end are recorded outside the window too: they say how long the rank ran, and that
// it finished.
void MpiThread::RecordStartup(const Call& call) noexcept {
  Guarded([&] {
    epoch_ = 0;
    recorder_.SetPaused(session_.paused);
    recorder_.BeginCall(call);
    recorder_.AddCall(call, Intern(KeyOf(call, {.action = Action::kStartup}), nullptr));
    recorder_.Commit(call);
  });
}

void MpiThread::GiveUp() noexcept {
  recorder_.Abandon();
  log::WarnOnce("out of memory: a thread's further calls are counted but not recorded");
}

Communicator* MpiThread::FindInTable(ObjectKind kind, Handle key, const Call& call) {
  const ErrnoGuard errno_guard;
  CommunicatorTable& table = session_.communicators;
  CommunicatorTable::Pointer found = kind == ObjectKind::kCommunicator
                                         ? table.FindOrAdopt(key, call.begin_ticks)
                                         : table.Find(key);
  if (!found) return nullptr;
  // One that was freed during the call serves for this call only.
  if (table.Find(key) != found) ++handle_epoch;
  return communicators_.Put(key, epoch_, std::move(found)).get();
}

const ShapeId& MpiThread::Define(const ShapeKey& key, Communicator* communicator) {
  return recorder_.DefineShape(key, channels_.Of(key, communicator), [&] {
    const ErrnoGuard errno_guard;
    // A call from a new place may be the first sign of a new module.
    if (!recorder_.KnowsSite(key)) HookNewModules();
    if (communicator == nullptr) return;
    if ((key.flags() & kPosts) != 0) communicator->NoteRequest();
    if (!recorder_.KnowsCommunicator(key.communicator()))
      recorder_.DefineCommunicator(communicator->Definition());
  });
}

void MpiThread::AddPlainCall(const Call& call, int result) {
  AddCall(call, {.flags = result != 0 ? kFailed : uint8_t{0}});
}

// A poll's shape has no peer or tag, so that polls of many peers in turn still fold into one run.
Polled* MpiThread::AddPoll(const Call& call, uint64_t subject, Communicator* communicator) {
  recorder_.BeginPoll(call);
  const ShapeKey key = KeyOf(call, {.flags = kFoundNothing, .communicator = communicator});
  return recorder_.AddPoll(call, Intern(key, communicator), subject);
}

void MpiThread::RecordProbing(const Call& call, uint64_t subject, const Arguments& asked) noexcept {
  Record(call, [&] {
    if (recorder_.TryAddPoll(call, subject)) return;
    Communicator& communicator = Resolve(asked.comm, call);
    const int32_t peer = channels_.WorldPeer(static_cast<int32_t>(asked.peer), &communicator);
    const int32_t tag = channels_.TagOf(static_cast<int32_t>(asked.tag));
    Polled* polled = AddPoll(call, subject, &communicator);
    if (polled == nullptr) return;
    const bool is_first = (polled->kinds & Polled::kMessages) == 0;
    polled->peer = is_first || polled->peer == peer ? peer : kAnyPeer;
    polled->tag = is_first || polled->tag == tag ? tag : kAnyTag;
    polled->kinds |= Polled::kMessages;
  });
}

void MpiThread::ContinueCall(const Call& call) {
  recorder_.ContinueCall(call, Intern(KeyOf(call, {}), nullptr));
}

void MpiThread::Redefine(const Call& call, Communicator& communicator) {
  BeginOperation(call);
  recorder_.DefineCommunicator(communicator.Definition());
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
  }
  open_receives_.clear();
  if (unlisted != 0) recorder_.AddUnlistedReceives(unlisted);
  ListCommunicators();
}

// Defines live communicators again at the start of a chunk. A rank may hang in its first call on a
// communicator, or by never making that call, long after the chunk that defined the communicator
// has been dropped. Where there are many, each chunk lists the next few.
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
