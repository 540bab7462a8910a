#include "preload/torch/communication.h"

#include <fmt/format.h>

#include <deque>
#include <map>

#include "collector/log.h"
#include "preload/ranges.h"
#include "preload/torch/lines.h"
#include "proto/training.h"

namespace libprof::torch {

struct Group {
  CommunicatorInfo info;
  std::string backend;
  std::vector<int32_t> members;  // As the trace's ranks. Empty if those are not known.
  ChannelCounter collectives;
  std::map<std::tuple<Action, int32_t, int32_t>, ChannelCounter> channels;  // By peer and tag.

  bool Blocks() const { return backend == kBlockingBackend; }

  int32_t WorldRank(int32_t peer) const {
    if (peer < 0) return peer;
    return static_cast<size_t>(peer) < members.size() ? members[peer] : kUnknownPeer;
  }

  StepChannel ChannelOf(const ShapeKey& key) {
    StepChannel channel{WorldRank(key.peer()), key.tag()};
    if (key.action() == Action::kCollective) {
      channel.counter = &collectives;
    } else if (key.action() != Action::kNone && channel.peer >= 0 && key.tag() >= 0) {
      channel.counter = &channels[{key.action(), channel.peer, CounterOf(key.tag())}];
    }
    return channel;
  }
};

namespace {

// These keep our ids apart from those of an MPI in the same process.
constexpr uint32_t kFirstGroupId = uint32_t{1} << 30;
constexpr uint64_t kGroupHandles = uint64_t{1} << 62;
constexpr uint64_t kFirstRequestId = uint64_t{1} << 56;

// Past this many operations that nobody has waited for, the ends of further ones go unseen.
constexpr size_t kMaxOpenOperations = size_t{1} << 14;
constexpr size_t kMaxListedGroups = 64;
constexpr size_t kMaxListedReceives = 256;
constexpr size_t kMaxNameLength = 200;

constexpr Function kInit("torch:init_process_group");
constexpr Function kDestroy("torch:destroy_process_group");
constexpr Function kExit("torch:exit");

struct OpenOperation {
  uint64_t id = 0;
  ShapeKey key;
  Group* group = nullptr;
  uint32_t chunk_stamp = 0;
  const Function* wait = nullptr;
};

// What a process's threads share. It is never destroyed, and a forked child makes its own.
struct Registry {
  explicit Registry(TraceFile& trace) : file(trace) {}

  const Function* FunctionOf(const Group& group, const Request& request, bool waits) {
    const std::tuple key(std::string_view(group.backend), request.operation, request.datatype,
                         waits);
    auto known = functions.find(key);
    if (known == functions.end()) {
      const std::string name =
          fmt::format("{}:{}{}", group.backend, request.operation, waits ? kAwaitSuffix : "");
      known = functions.emplace(key, Function(name.substr(0, sizeof(FunctionName)))).first;
      known->second.datatype = request.datatype;
    }
    return &known->second;
  }

  TraceFile& file;
  const uint32_t generation = process::generation;
  std::mutex mutex;  // Guards all below, and the groups.
  uint32_t worlds = 0;
  bool has_world = false;
  bool ranks_agree = false;  // The trace's are those of the default group.
  std::deque<Group> groups;
  std::map<const void*, Group*> by_backend;
  std::map<uint64_t, uint32_t> uses_of_names;
  std::map<std::tuple<std::string_view, std::string_view, const char*, bool>, Function> functions;
  uint64_t last_request = kFirstRequestId;
  std::map<const void*, OpenOperation> by_work;
  std::multimap<const void*, OpenOperation> by_reducer;
  std::vector<OpenOperation> unseen_ends;  // For the next call to close.
  uintptr_t backward_line = 0;
};

std::atomic<Registry*> newest_registry = nullptr;

Registry* OwnRegistry() noexcept {
  Registry* registry = newest_registry;
  return registry != nullptr && registry->generation == process::generation ? registry : nullptr;
}

// What a thread is in. These are plain, since every wait of PyTorch's looks at them.
struct Place {
  bool is_in_call = false;
  const void* reducer = nullptr;
  uint64_t result_ticks = 0;
};
[[gnu::tls_model("initial-exec")]] thread_local constinit Place place;

// A thread's calls. They have a recorder of their own, since MPI's keeps to its own requests.
class Caller final : private CallRecorder::Preamble {
 public:
  explicit Caller(Registry& registry)
      : registry_(registry),
        recorder_(registry.file, Clock::Now(), /*concurrent=*/true, this),
        meter_(registry.file) {
    recorder_.ExpectPaths();
    WritePreamble();
  }

  uintptr_t Line() {
    const uintptr_t line = lines_.Locate();
    return line != 0 ? line : registry_.backward_line;
  }

  void Enter(Call& call, const Function* function, const Group* group) {
    meter_.Enter();
    CloseFailed();
    recorder_.SetPaused(function != &kInit && !registry_.file.window().IsOpen());
    call = {.function = function,
            .return_address = Line(),
            .frame = reinterpret_cast<uintptr_t>(&call)};
    recorder_.Enter(call, {group != nullptr ? group->info.handle : 0}, [] { return Clock::Now(); });
  }

  // Returns the key of the call's own step.
  ShapeKey AddCall(const Call& call, ShapeKey key, Group* group) {
    key.return_address = call.return_address;
    key.function = call.function;
    recorder_.BeginCall(call);
    const ShapeId& shape = Intern(key, group);
    recorder_.AddCall(call, shape);
    // A receive's channel is settled only when it completes.
    if (key.action() == Action::kCollective || key.action() == Action::kSend)
      recorder_.AddNumber(*shape.counter, WeightOf(key.tag()));
    return key;
  }

  void AddBareCall(const Function& function, Action action) {
    Call call{};
    Enter(call, &function, nullptr);
    call.end_ticks = Clock::End(call.begin_ticks);
    AddCall(call, {.kind = ShapeKey::Kind(0, action, 0)}, nullptr);
    Commit(call);
  }

  OpenOperation Open(const ShapeKey& key, Group& group, const Function* wait) {
    recorder_.AddRequestId(++registry_.last_request);
    return {registry_.last_request, key, &group, recorder_.chunk_stamp(), wait};
  }

  // Before the thread enters the call that waits for them.
  void Await(std::vector<OpenOperation> operations) {
    constexpr uint64_t kRecentBits = 64;
    CloseFailed();
    awaited_ = std::move(operations);
    Awaited all{.newest = registry_.last_request, .oldest = registry_.last_request};
    for (const OpenOperation& open : awaited_) {
      if (const uint64_t age = all.newest - open.id; age < kRecentBits) {
        all.recent |= uint64_t{1} << age;
      } else {
        ++all.older;
        all.oldest = std::min(all.oldest, open.id);
      }
    }
    recorder_.pending().awaited = all;
  }

  void EndWait(const Call& call, int32_t source, bool has_failed) {
    AddCall(call, {.kind = ShapeKey::Kind(0, Action::kNone, has_failed ? kFailed : 0)}, nullptr);
    for (const OpenOperation& open : std::exchange(awaited_, {}))
      Complete(call, open, has_failed ? std::nullopt : std::optional(source));
    Commit(call);
  }

  void Commit(const Call& call) {
    for (const OpenOperation& open : std::exchange(registry_.unseen_ends, {}))
      Complete(call, open, std::nullopt);
    recorder_.Commit(call);
    meter_.Leave(call.begin_ticks, call.end_ticks);
  }

  // The call stays open until the thread makes another. If the program gives up, as after a
  // timeout, `prof status` then finds the rank as it was while it hung.
  void LeaveOpen(const Call& call) { failed_ = call; }
  bool HasFailed() const { return failed_.has_value(); }

  void CloseFailed() {
    if (const std::optional<Call> call = std::exchange(failed_, std::nullopt))
      EndWait(*call, kAnyPeer, /*has_failed=*/true);
  }

  // Between calls. A rank may hang by never using the group.
  void Introduce(Group& group) {
    CloseFailed();
    if (!recorder_.HasRoom()) recorder_.EndChunk();
    Define(group);
    recorder_.Commit({});
  }

  void Abandon() noexcept {
    recorder_.Abandon();
    is_abandoned_ = true;
  }
  bool is_abandoned() const { return is_abandoned_; }

 private:
  void Define(Group& group) {
    if (recorder_.KnowsCommunicator(group.info.id)) return;
    group.info.collectives = static_cast<uint32_t>(group.collectives.next);
    recorder_.DefineCommunicator(group.info);
  }

  const ShapeId& Intern(const ShapeKey& key, Group* group) {
    if (const ShapeId* shape = recorder_.FindShape(key)) return *shape;
    return recorder_.DefineShape(key, group != nullptr ? group->ChannelOf(key) : StepChannel(),
                                 [&] {
                                   if (group != nullptr) Define(*group);
                                 });
  }

  // With no `source`, its end was not seen.
  void Complete(const Call& call, const OpenOperation& open, std::optional<int32_t> source) {
    if (recorder_.BeginStep())
      recorder_.ContinueCall(call, Intern({call.return_address, call.function}, nullptr));
    ShapeKey key = open.key;
    if (open.chunk_stamp == recorder_.chunk_stamp()) {
      recorder_.AddCompletion(open.id);
    } else {
      recorder_.AddCompletion(open.id, Intern(key, open.group));
    }
    if (!source) recorder_.AddOutcome(Outcome::kFreed);
    if (key.action() != Action::kReceive) return;
    if (source && key.peer() == kAnyPeer) {
      key.ends = ShapeKey::Ends(*source, key.tag());
      recorder_.AddStatus(Intern(key, open.group));
    }
    if (ChannelCounter* counter = open.group->ChannelOf(key).counter)
      recorder_.AddNumber(*counter, WeightOf(key.tag()));
  }

  // A reader that starts here must know the open receives, and the groups that a rank may hang on.
  void WritePreamble() override {
    size_t listed = 0;
    size_t unlisted = 0;
    std::map<uint64_t, const OpenOperation*> receives;
    const auto note = [&](const OpenOperation& open) {
      if (open.key.action() == Action::kReceive) receives[open.id] = &open;
    };
    for (const auto& [work, open] : registry_.by_work) note(open);
    std::ranges::for_each(awaited_, note);
    for (const auto& [id, open] : receives) {
      if (listed++ < kMaxListedReceives && recorder_.HasRoomForPreamble()) {
        recorder_.AddOpenRequest(id, Intern(open->key, open->group));
      } else {
        ++unlisted;
      }
    }
    if (unlisted != 0) recorder_.AddUnlistedReceives(unlisted);
    std::deque<Group>& groups = registry_.groups;
    for (size_t left = std::min(groups.size(), kMaxListedGroups);
         left != 0 && recorder_.HasRoomForPreamble(); --left)
      Define(groups[next_listed_++ % groups.size()]);
  }

  Registry& registry_;
  CallRecorder recorder_;
  OverheadMeter meter_;
  LineFinder lines_;
  std::vector<OpenOperation> awaited_;
  std::optional<Call> failed_;
  size_t next_listed_ = 0;
  bool is_abandoned_ = false;
};

// Runs `work` with the lock held. False if it could not be run, or has returned false.
template <typename Work>
bool WithCaller(Work work) noexcept {
  Registry* registry = OwnRegistry();
  if (registry == nullptr) return false;
  const IoGuard io_guard;
  Caller* caller = nullptr;
  try {
    const std::lock_guard lock(registry->mutex);
    caller = &ThreadRecorder::Own().Get<Caller>(*registry);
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
  if (place.is_in_call || !LockUnlessStuck(registry->mutex)) return false;
  return WithCaller([&](Registry& own, Caller& caller) {
    if (caller.HasFailed() && exit_status != 0) return false;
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
    const uint64_t name =
        HashWords({HashBytes(description.name), HashBytes(group.backend), registry.worlds});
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

void BeginBackwardLine() noexcept {
  if (const Registry* registry = OwnRegistry();
      registry == nullptr || registry->file.HasFinishedCalls())
    return;
  WithCaller([](Registry& registry, Caller& caller) {
    registry.backward_line = caller.Line();
    return true;
  });
}

bool Posting::Begin(const void* backend, const Request& request) noexcept {
  if (place.is_in_call) return false;
  request_ = request;
  return place.is_in_call = WithCaller([&](Registry& registry, Caller& caller) {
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
  place.is_in_call = false;
  WithCaller([&](Registry& registry, Caller& caller) {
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
    return true;
  });
}

void Posting::Fail() noexcept {
  call_.end_ticks = Clock::End(call_.begin_ticks);
  place.is_in_call = false;
  WithCaller([&](Registry& /*registry*/, Caller& caller) {
    caller.LeaveOpen(call_);
    // It was refused, and has waited for nobody.
    if (!blocks) caller.CloseFailed();
    return true;
  });
  if (blocks) MarkFailure(call_.end_ticks);
}

bool Waiting::Begin(const void* work, const void* reducer) noexcept {
  Registry* shared = OwnRegistry();
  if (place.is_in_call || shared == nullptr) return false;
  {
    // PyTorch's own threads wait too, and must not get a recorder for it.
    const std::lock_guard lock(shared->mutex);
    if (!shared->by_work.contains(work) && !shared->by_reducer.contains(reducer)) return false;
  }
  place.result_ticks = 0;
  return place.is_in_call = WithCaller([&](Registry& registry, Caller& caller) {
           std::vector<OpenOperation> operations;
           if (auto open = registry.by_work.extract(work)) operations.push_back(open.mapped());
           while (auto open = registry.by_reducer.extract(reducer))
             operations.push_back(open.mapped());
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
  place.is_in_call = false;
  WithCaller([&](Registry& /*registry*/, Caller& caller) {
    caller.EndWait(call_, source, /*has_failed=*/false);
    return true;
  });
}

void Waiting::Fail() noexcept {
  call_.end_ticks = Clock::End(call_.begin_ticks);
  place.is_in_call = false;
  WithCaller([&](Registry& /*registry*/, Caller& caller) {
    caller.LeaveOpen(call_);
    return true;
  });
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
