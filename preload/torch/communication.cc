#include "preload/torch/communication.h"

#include <fmt/format.h>

#include "collector/log.h"
#include "preload/ranges.h"
#include "preload/torch/caller.h"
#include "preload/torch/phases.h"
#include "proto/training.h"

namespace libprof::torch {

namespace {

// Past this many operations that nobody has waited for, the ends of further ones go unseen.
constexpr size_t kMaxOpenOperations = size_t{1} << 14;
constexpr size_t kMaxNameLength = 200;

constexpr Function kDestroy("torch:destroy_process_group");
constexpr Function kExit("torch:exit");

std::atomic<Registry*> newest_registry = nullptr;

Registry* OwnRegistry() noexcept {
  Registry* registry = newest_registry;
  return registry != nullptr && registry->generation == process::generation ? registry : nullptr;
}

// The call, reducer or backward pass that a thread is in. It is a plain thread_local, since every
// wait of PyTorch's reads it.
struct Place {
  Caller* caller = nullptr;  // Set while it is in a call.
  const void* reducer = nullptr;
  uint64_t result_ticks = 0;
  bool asks_for_backward = false;
};
[[gnu::tls_model("initial-exec")]] thread_local constinit Place place;

// A second Caller, for a thread whose first is in use by one of autograd's threads.
class SpareCaller final : public Caller {
  using Caller::Caller;
};

Caller& ChooseCaller(Registry& registry) {
  if (place.caller != nullptr) return *place.caller;
  Caller* lent = registry.backward_caller;
  if (lent != nullptr && !lent->is_in_use && !place.asks_for_backward && IsOfAutograd())
    return *lent;
  auto& own = ThreadRecorder::Own().Get<Caller>(registry);
  return !own.is_in_use ? own : ThreadRecorder::Own().Get<SpareCaller>(registry);
}

// Runs `work` with the lock held. False if it could not be run, or has returned false.
template <typename Work>
bool WithCaller(Work work) noexcept {
  Registry* registry = OwnRegistry();
  if (registry == nullptr) return false;
  const IoGuard io_guard;
  Caller* caller = nullptr;
  try {
    const std::lock_guard lock(registry->mutex);
    caller = &ChooseCaller(*registry);
    // After MPI_Finalize a trace takes no more calls.
    if (!caller->is_abandoned() && !registry->file.HasFinishedCalls())
      return work(*registry, *caller);
  } catch (const std::exception&) {
    if (caller != nullptr) caller->Abandon();
    log::WarnOnce("out of memory: a thread's further calls are counted but not recorded");
  }
  registry->file.CountUnrecordedCall();
  return false;
}

// These two enclose a call, and are like WithCaller.
template <typename Work>
bool EnterCall(Work work) noexcept {
  return WithCaller([&](Registry& registry, Caller& caller) {
    if (!work(registry, caller)) return false;
    place.caller = &caller;
    ++registry.open_calls;
    return caller.is_in_use = true;
  });
}

template <typename Work>
void LeaveCall(Work work) noexcept {
  WithCaller([&](Registry& registry, Caller& caller) {
    caller.is_in_use = false;
    --registry.open_calls;
    work(registry, caller);
    return true;
  });
  place.caller = nullptr;
}

std::string NameOf(const GroupDescription& group) {
  if (group.is_default) return std::string(group.description);
  if (group.description == "undefined") return fmt::format("group {}", group.name);
  return fmt::format("{} (group {})", group.description.substr(0, kMaxNameLength), group.name);
}

void MarkFailure(uint64_t ticks) noexcept {
  AddRange(PhaseDomain(), kFailureMark, ticks, ticks, ActivityKind::kMark);
}

}  // namespace

void StartWorld(uint32_t rank, uint32_t size) noexcept {
  try {
    const IoGuard io_guard;
    TraceFile* file = process::TraceOfActivities();
    if (file == nullptr) return;
    if (OwnRegistry() == nullptr) newest_registry = new Registry(*file);
    const bool ranks_agree = process::OwnRank() == std::pair(rank, size);
    WithCaller([&](Registry& registry, Caller& caller) {
      ++registry.worlds;
      registry.has_world = true;
      registry.ranks_agree = ranks_agree;
      caller.AddBareCall(kInit, Action::kStartup);
      return true;
    });
  } catch (const std::exception&) {
    log::WarnOnce("out of memory: PyTorch's collectives are not traced");
  }
}

// A program that has failed often still cleans up.
void EndWorld() noexcept {
  WithCaller([](Registry& registry, Caller& caller) {
    registry.has_world = false;
    if (!caller.HasFailed()) caller.AddBareCall(kDestroy, Action::kNone);
    return true;
  });
}

bool EndCommunication(int exit_status) noexcept {
  Registry* registry = OwnRegistry();
  if (registry == nullptr || registry->file.HasFinishedCalls()) return true;
  if (place.caller != nullptr || !LockUnlessStuck(registry->mutex)) return false;
  return WithCaller([&](Registry& own, Caller& caller) {
    // The thread that gives up may be a watchdog, and not the one that hangs.
    if (own.open_calls != 0 && exit_status != 0) return false;
    // What a rank does after its last collective is part of its run.
    if (own.has_world || caller.HasFailed()) caller.AddBareCall(kExit, Action::kNone);
    return true;
  });
}

void AddGroup(const void* backend, const GroupDescription& description) noexcept {
  WithCaller([&](Registry& registry, Caller& caller) {
    Group& group = registry.groups.emplace_back();
    group.backend = description.backend;
    if (registry.ranks_agree) group.members = description.members;
    for (uint32_t rank = 0;
         registry.ranks_agree && description.is_default && group.members.size() < description.size;
         ++rank)
      group.members.push_back(static_cast<int32_t>(rank));
    uint64_t name =
        HashWords({HashBytes(description.name), HashBytes(group.backend), registry.worlds});
    // Groups that are split alike from different parents have one name.
    for (const int32_t member : description.members)
      name = HashWords({name, static_cast<uint64_t>(member)});
    const auto id = static_cast<uint32_t>(kFirstGroupId + registry.groups.size());
    group.info = {.id = id,
                  .key = HashWords({name, registry.uses_of_names[name]++}),
                  .handle = kGroupHandles + id,
                  .size = description.size,
                  .rank = description.rank,
                  .in_world_order = description.is_default && registry.ranks_agree,
                  .origin = description.is_default ? "init_process_group" : "new_group",
                  .name = NameOf(description).substr(0, 2 * kMaxNameLength)};
    registry.by_backend[backend] = &group;
    caller.Introduce(group);
    return true;
  });
}

bool BeginBackward() noexcept {
  const Registry* shared = OwnRegistry();
  if (shared == nullptr || shared->file.HasFinishedCalls()) return false;
  return WithCaller([](Registry& registry, Caller& caller) {
    if (registry.backward_caller != nullptr) return false;
    registry.backward_line = caller.Line();
    registry.backward_caller = &caller;
    return place.asks_for_backward = true;
  });
}

void EndBackward() noexcept {
  place.asks_for_backward = false;
  Registry* registry = OwnRegistry();
  if (registry == nullptr) return;
  const std::lock_guard lock(registry->mutex);
  registry->backward_line = 0;
  registry->backward_caller = nullptr;
}

bool Posting::Begin(const void* backend, const Request& request) noexcept {
  if (place.caller != nullptr) return false;
  request_ = request;
  return EnterCall([&](Registry& registry, Caller& caller) {
    const auto known = registry.by_backend.find(backend);
    if (known == registry.by_backend.end()) {
      registry.file.CountUnrecordedCall();
      return false;
    }
    group_ = known->second;
    caller.Enter(call_, registry.FunctionOf(*group_, request, /*waits=*/false), group_);
    return true;
  });
}

void Posting::End() noexcept {
  call_.end_ticks = Clock::End(call_.begin_ticks);
  LeaveCall([&](Registry& registry, Caller& caller) {
    const bool is_root = request_.action == Action::kCollective &&
                         request_.peer == static_cast<int32_t>(group_->info.rank);
    const bool posts = work != nullptr && group_->Blocks();
    // A message on a GPU's stream is not this call's to match.
    const bool has_action = request_.action == Action::kCollective || posts;
    const int flags =
        (posts ? kPosts : 0) | (request_.peer == kAnyPeer ? kWildcard | kFromAnyPeer : 0);
    const ShapeKey key = caller.AddCall(
        call_,
        {.kind = ShapeKey::Kind(group_->info.id, has_action ? request_.action : Action::kNone,
                                static_cast<uint8_t>(flags)),
         .ends = ShapeKey::Ends(request_.peer, request_.tag),
         .bytes = is_root ? request_.root_bytes : request_.bytes,
         .received_bytes = is_root ? request_.root_received_bytes : request_.received_bytes},
        group_);
    is_open = posts;
    if (posts) {
      const OpenOperation open =
          caller.Open(key, *group_, registry.FunctionOf(*group_, request_, /*waits=*/true));
      if (registry.by_work.size() + registry.by_reducer.size() >= kMaxOpenOperations) {
        registry.unseen_ends.push_back(open);
      } else if (place.reducer != nullptr) {
        registry.by_reducer.emplace(place.reducer, open);
      } else {
        registry.by_work.insert_or_assign(work, open);
      }
    }
    caller.Commit(call_);
  });
}

void Posting::Fail() noexcept {
  call_.end_ticks = Clock::End(call_.begin_ticks);
  LeaveCall([&](Registry& /*registry*/, Caller& caller) {
    caller.LeaveOpen(call_);
    // It was refused, and has waited for nobody.
    if (!blocks) caller.CloseFailed();
  });
  if (blocks) MarkFailure(call_.end_ticks);
}

bool Waiting::Begin(const void* work, const void* reducer) noexcept {
  Registry* shared = OwnRegistry();
  if (place.caller != nullptr || shared == nullptr) return false;
  {
    // PyTorch's own threads wait too, and must not get a recorder for it.
    const std::lock_guard lock(shared->mutex);
    if (!shared->by_work.contains(work) && !shared->by_reducer.contains(reducer)) return false;
  }
  place.result_ticks = 0;
  return EnterCall([&](Registry& registry, Caller& caller) {
    std::vector<OpenOperation> operations;
    if (auto open = registry.by_work.extract(work)) operations.push_back(open.mapped());
    while (auto open = registry.by_reducer.extract(reducer)) operations.push_back(open.mapped());
    if (operations.empty()) return false;
    std::ranges::sort(operations, {}, &OpenOperation::id);
    const OpenOperation last = operations.back();
    caller.Await(std::move(operations));
    caller.Enter(call_, last.wait, last.group);
    return true;
  });
}

void Waiting::NoteResult() noexcept { place.result_ticks = Clock::Now(); }

// What a reducer does with its last result is no communication.
void Waiting::End() noexcept {
  call_.end_ticks =
      place.result_ticks > call_.begin_ticks ? place.result_ticks : Clock::End(call_.begin_ticks);
  LeaveCall([&](Registry& /*registry*/, Caller& caller) {
    caller.EndWait(call_, source, /*has_failed=*/false);
  });
}

void Waiting::Fail() noexcept {
  call_.end_ticks = Clock::End(call_.begin_ticks);
  LeaveCall([&](Registry& /*registry*/, Caller& caller) { caller.LeaveOpen(call_); });
  MarkFailure(call_.end_ticks);
}

Reducing::Reducing(const void* reducer) noexcept { place.reducer = reducer; }
void Reducing::End() noexcept { place.reducer = nullptr; }

void ForgetWork(const void* work) noexcept {
  Registry* registry = OwnRegistry();
  if (registry == nullptr) return;
  const ErrnoGuard errno_guard;
  try {
    const std::lock_guard lock(registry->mutex);
    if (auto open = registry->by_work.extract(work)) registry->unseen_ends.push_back(open.mapped());
  } catch (const std::exception&) {
    log::WarnOnce("out of memory: the ends of some of PyTorch's operations are not recorded");
  }
}

}  // namespace libprof::torch
