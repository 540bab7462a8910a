#pragma once

#include "collector/clock.h"
#include "collector/overhead_meter.h"
#include "preload/torch/lines.h"
#include "preload/torch/registry.h"

namespace libprof::torch {

// It is kept outside the window of tracing too.
inline constexpr Function kInit("torch:init_process_group");

// A thread's calls. They have a recorder of their own, since MPI's keeps to its own requests.
//
// Threads: the owner calls anything, or a thread that works for it, with the registry's lock held.
class Caller : private CallRecorder::Preamble {
 public:
  explicit Caller(Registry& registry)
      : registry_(registry),
        recorder_(registry.file, Clock::Now(), /*concurrent=*/true, this),
        meter_(registry.file) {
    recorder_.ExpectPaths();
    WritePreamble();
  }

  virtual ~Caller() = default;

  uintptr_t Line() { return lines_.Locate(registry_.backward_line); }

  void Enter(Call& call, const Function* function, const Group* group) {
    meter_.Enter();
    CloseFailed();
    recorder_.SetPaused(function != &kInit && !registry_.file.window().IsOpen());
    call = {.function = function,
            .return_address = Line(),
            .frame = reinterpret_cast<uintptr_t>(&call)};
    recorder_.Enter(call, {group != nullptr ? group->info.handle : 0}, [] { return Clock::Now(); });
  }

  // Returns the key of the call's own operation.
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
  void LeaveOpen(const Call& call) {
    failed_ = call;
    ++registry_.open_calls;
  }
  bool HasFailed() const { return failed_.has_value(); }

  void CloseFailed() {
    const std::optional<Call> call = std::exchange(failed_, std::nullopt);
    if (!call) return;
    --registry_.open_calls;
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

  bool is_in_use = false;  // By a thread that is in a call.

 private:
  static constexpr size_t kMaxListedGroups = 64;
  static constexpr size_t kMaxListedReceives = 256;

  void Define(Group& group) {
    if (recorder_.KnowsCommunicator(group.info.id)) return;
    group.info.collectives = static_cast<uint32_t>(group.collectives.next);
    recorder_.DefineCommunicator(group.info);
  }

  const ShapeId& Intern(const ShapeKey& key, Group* group) {
    if (const ShapeId* shape = recorder_.FindShape(key)) return *shape;
    return recorder_.DefineShape(key, group != nullptr ? group->ChannelOf(key) : OperationChannel(),
                                 [&] {
                                   if (group != nullptr) Define(*group);
                                 });
  }

  // With no `source`, its end was not seen.
  void Complete(const Call& call, const OpenOperation& open, std::optional<int32_t> source) {
    if (recorder_.BeginOperation())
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
  void WritePreamble() final {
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

}  // namespace libprof::torch
