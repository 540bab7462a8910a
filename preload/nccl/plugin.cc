// NCCL's profiler plugin. An event's handle is a number and not a pointer, so nothing is allocated
// for it, and one that NCCL uses again, as it does when a graph is replayed, is still good.

#include <algorithm>
#include <array>
#include <bit>
#include <cstdio>

#include "collector/clock.h"
#include "collector/log.h"
#include "preload/gpu.h"
#include "preload/nccl/abi.h"
#include "preload/nccl/communicators.h"
#include "proto/settings.h"

namespace libprof::nccl {
namespace {

struct Datatype {
  std::string_view name;
  uint64_t bytes;
};

constexpr auto kDatatypes = std::to_array<Datatype>({{"", 0},
                                                     {"ncclInt8", 1},
                                                     {"ncclUint8", 1},
                                                     {"ncclInt32", 4},
                                                     {"ncclUint32", 4},
                                                     {"ncclInt64", 8},
                                                     {"ncclUint64", 8},
                                                     {"ncclFloat16", 2},
                                                     {"ncclFloat32", 4},
                                                     {"ncclFloat64", 8},
                                                     {"ncclBfloat16", 2},
                                                     {"ncclFloat8e4m3", 1},
                                                     {"ncclFloat8e5m2", 1}});

std::string_view Text(const char* text) { return text != nullptr ? text : ""; }

uint8_t DatatypeNamed(std::string_view name) {
  // NCCL has a name for every type but this one.
  if (name == "Unknown") name = "ncclUint8";
  const auto* const found = std::ranges::find(kDatatypes, name, &Datatype::name);
  return static_cast<uint8_t>(found != kDatatypes.end() ? found - kDatatypes.begin() : 0);
}

constexpr uint64_t kNumberMask = (uint64_t{1} << 55) - 1;

struct Handle {
  uint64_t always_set : 1 = 1;  // NCCL takes null for no event.
  uint64_t is_launch : 1 = 0;
  uint64_t is_group_call : 1 = 0;
  uint64_t captured : 1 = 0;
  uint64_t datatype : 5 = 0;  // As the program gave it.
  uint64_t number : 55 = 0;   // Of its group of calls or, for a kGroup of version 5, of its kernel.

  static Handle Of(void* pointer) { return std::bit_cast<Handle>(pointer); }
  void* Pointer() const { return std::bit_cast<void*>(*this); }
};

// Counts the kernels of the group that was seen last.
class KernelCount {
 public:
  uint64_t Next(uint64_t group) {
    return count_ = std::exchange(group_, group) == group ? count_ + 1 : 0;
  }
  uint64_t last() const { return count_; }

 private:
  uint64_t group_ = 0;
  uint64_t count_ = 0;
};

// NCCL announces a kernel's operations after its launch or, from a stream's callback, before it.
// Either way a group's nth launch on a communicator is that of its nth set of operations.
struct Context {
  std::shared_ptr<Communicator> communicator;
  uint64_t serial = 0;

  std::mutex mutex;  // Guards all below.
  KernelCount launched;
  KernelCount announced;
  uint64_t last_kernel = 0;
  // Collectives outside graphs. Messages do not count: NCCL drops one to oneself that is in place.
  int64_t unannounced = 0;
  struct Captured {
    uint32_t capture = 0;
    uint64_t unannounced = 0;
  };
  std::map<uint64_t, Captured> captured;  // By group.

  void NoteCall(Handle call, bool is_collective, uint32_t capture) {
    const std::lock_guard lock(mutex);
    if (call.captured != 0) {
      captured[call.number] = {capture, captured[call.number].unannounced + 1};
    } else if (is_collective) {
      ++unannounced;
    }
  }
  // Returns the operation's capture, or 0. Nothing for the replay of a graph, which NCCL announces
  // only on some topologies.
  std::optional<uint32_t> NoteAnnouncement(Handle call, bool is_collective) {
    const std::lock_guard lock(mutex);
    if (call.captured == 0) {
      unannounced -= is_collective ? 1 : 0;
      return 0;
    }
    const auto group = captured.find(call.number);
    if (group == captured.end()) return std::nullopt;
    const uint32_t capture = group->second.capture;
    if (--group->second.unannounced == 0) captured.erase(group);
    return capture;
  }

  uint64_t IdOfLaunch(uint64_t group) {
    const std::lock_guard lock(mutex);
    return LaunchId(group, serial, launched.Next(group));
  }
  uint64_t IdOfOperation(uint64_t group, uint64_t kernel) {
    const std::lock_guard lock(mutex);
    if (std::exchange(last_kernel, kernel) != kernel) announced.Next(group);
    return LaunchId(group, serial, announced.last());
  }
};

struct OpenLaunch {
  uint64_t id = 0;
  uint64_t begin_ticks = 0;
};

// The group of calls that a thread is in. From 2.29, a kernel that holds only broadcasts has no
// event for its launch. It is then found by its place: one is launched for each communicator.
struct OpenGroup {
  struct Member {
    uint64_t serial;
    bool awaits_launch = false;
  };

  uint64_t last_call_ticks = 0;
  std::vector<Member> members;

  Member& MemberOf(const Context& context) {
    const auto known = std::ranges::find(members, context.serial, &Member::serial);
    return known != members.end() ? *known : members.emplace_back(Member{context.serial});
  }

  void End(ThreadRecorder& thread, uint64_t group) {
    const auto kernels = static_cast<uint32_t>(members.size());
    for (uint32_t place = 0; place < kernels; ++place) {
      if (!members[place].awaits_launch) continue;
      RecordLaunch(thread, LaunchId(group, members[place].serial, 0), last_call_ticks, place,
                   kernels);
    }
    members.clear();
  }
};

// NOLINTNEXTLINE(readability-non-const-parameter): it misses the atomic store.
int Init(void** context, int* mask, uint64_t hash, int members, int member, int events) {
  static std::atomic<uint64_t> contexts = 0;
  *context = nullptr;
  ThreadRecorder::With([&](ThreadRecorder& /*thread*/) {
    if (kNcclSetting.Read() == "off" || kNcclSetting.Read() == "nvtx") return;
    auto communicator = std::make_shared<Communicator>(hash, members, member, true);
    KeepCommunicator(hash, communicator);
    *context = new Context{.communicator = std::move(communicator), .serial = contexts++};
    __atomic_store_n(mask, events, __ATOMIC_RELAXED);  // All communicators share it.
  });
  return 0;
}

int Finalize(void* context) {
  const IoGuard io_guard;
  const std::unique_ptr<Context> own(static_cast<Context*>(context));
  if (own && own->unannounced > 0) {
    log::WarnOnce(
        "NCCL did not describe some operations to its plugin, as with symmetric memory. Their "
        "kernels and NVTX ranges are traced; set LIBPROF_NCCL=nvtx to have their sizes too.");
  }
  return 0;
}

// `call` is the handle of the call that made the operation.
template <typename Event>
void RecordOperation(ThreadRecorder& thread, Context& context, const Event& event, Handle call,
                     uint64_t launch, uint32_t capture = 0) {
  const auto operation_of = [&](const auto& given, int peer) {
    const Datatype& own = kDatatypes.at(DatatypeNamed(Text(given.datatype)));
    return Communicator::Operation{
        .function = FunctionNamed(Text(given.function)),
        .bytes = given.count * own.bytes,
        .peer = peer,
        .launch = launch,
        .capture = capture,
        .datatype = call.datatype != 0 ? kDatatypes.at(call.datatype).name : own.name};
  };
  Communicator& communicator = *context.communicator;
  if (event.type == abi::kPointToPoint) {
    auto operation = operation_of(event.point_to_point, event.point_to_point.peer);
    operation.sequence =
        communicator.NextSequence(operation.function, operation.peer, capture != 0);
    return communicator.Record(thread, operation);
  }
  const abi::Collective& collective = event.collective;
  auto operation = operation_of(collective, collective.root);
  operation.sequence =
      capture != 0 ? communicator.NextSequence(operation.function, 0, true) : collective.sequence;
  std::array<char, 64> method{};
  const int length =
      std::snprintf(method.data(), method.size(), "%.30s %.30s", Text(collective.algorithm).data(),
                    Text(collective.protocol).data());
  operation.method = {method.data(), static_cast<size_t>(std::max(length, 0))};
  communicator.Record(thread, operation);
}

// From 2.29, NCCL merges broadcasts and does not announce them, so they are taken from the call.
bool IsKnownByCall(const char* function) { return Text(function) == "Broadcast"; }

void RecordCall(ThreadRecorder& thread, Context& context, const abi::OperationCall& given,
                Handle call, uint32_t capture) {
  const NcclFunction function = FunctionNamed(Text(given.function));
  const Datatype& datatype = kDatatypes.at(call.datatype);
  Communicator::Operation operation{.function = function,
                                    .bytes = given.count * datatype.bytes,
                                    .peer = given.root,
                                    .launch = LaunchId(call.number, context.serial, 0),
                                    .capture = capture,
                                    .datatype = datatype.name};
  operation.sequence = context.communicator->NextSequence(function, 0, capture != 0);
  context.communicator->Record(thread, operation);
}

// Version 4 has no event for the launch, which comes just before kGroup.
Handle Start(ThreadRecorder& thread, Context& context, const abi::EventV4& event) {
  if (event.type == abi::kGroup) {
    Handle group;
    group.number = NextGroup() & kNumberMask;
    RecordLaunch(thread, LaunchId(group.number, 0, 0), Clock::Now(), 0, 0);
    return group;
  }
  if (event.type == abi::kCollective || event.type == abi::kPointToPoint) {
    RecordOperation(thread, context, event, {}, LaunchId(Handle::Of(event.parent).number, 0, 0));
  }
  return {};
}

void Announce(ThreadRecorder& thread, Context& context, const abi::EventV5& event, Handle call) {
  const bool collective = event.type == abi::kCollective;
  const Handle kernel =
      Handle::Of(collective ? event.collective.group : event.point_to_point.group);
  if (collective && IsKnownByCall(event.collective.function)) {
    context.IdOfOperation(call.number, kernel.number);
  } else if (const std::optional<uint32_t> capture = context.NoteAnnouncement(call, collective)) {
    RecordOperation(thread, context, event, call, context.IdOfOperation(call.number, kernel.number),
                    *capture);
  }
}

void NoteCall(ThreadRecorder& thread, Context& context, const abi::EventV5& event, Handle call) {
  const bool collective = event.type == abi::kCollectiveCall;
  uint32_t capture = 0;
  if (call.captured != 0) {
    const std::optional<uint64_t> id = cuda::CaptureOf(
        collective ? event.operation_call.stream : event.point_to_point_call.stream);
    capture = kUnknownCapture + (id ? 1 + static_cast<uint32_t>(*id % (1U << 31)) : 0);
  }
  auto& group = PerThread<OpenGroup>();
  OpenGroup::Member& member = group.MemberOf(context);
  if (IsKnownByCall(event.operation_call.function)) {
    RecordCall(thread, context, event.operation_call, call, capture);
    member.awaits_launch = capture == 0;
  } else {
    context.NoteCall(call, collective, capture);
  }
  group.last_call_ticks = Clock::Now();
}

Handle Start(ThreadRecorder& thread, Context& context, const abi::EventV5& event) {
  Handle handle = event.parent != nullptr ? Handle::Of(event.parent) : Handle{};
  handle.is_group_call = event.type == abi::kGroupCall ? 1 : 0;
  switch (event.type) {
    case abi::kGroupCall:
      handle.captured = event.group_call.captured ? 1 : 0;
      PerThread<OpenGroup>().members.clear();  // A group that failed has no end.
      [[fallthrough]];
    case abi::kGroup:
      handle.number = NextGroup() & kNumberMask;
      break;
    case abi::kCollectiveCall:
    case abi::kPointToPointCall:
      handle.datatype = DatatypeNamed(Text(event.operation_call.datatype)) & 0x1fU;
      NoteCall(thread, context, event, handle);
      break;
    case abi::kKernelLaunch:
      if (handle.captured != 0) break;
      handle.is_launch = 1;
      for (OpenGroup::Member& member : PerThread<OpenGroup>().members) {
        if (member.serial == context.serial) member.awaits_launch = false;
      }
      PerThread<OpenLaunch>() = {context.IdOfLaunch(handle.number), Clock::Now()};
      break;
    case abi::kCollective:
    case abi::kPointToPoint:
      Announce(thread, context, event, handle);
      break;
    default:
      return {};
  }
  return handle;
}

template <typename Event>
int StartEvent(void* context, void** handle, Event* event) {
  *handle = nullptr;
  if (context == nullptr) return 0;
  ThreadRecorder::With([&](ThreadRecorder& thread) {
    *handle = Start(thread, *static_cast<Context*>(context), *event).Pointer();
  });
  return 0;
}

int StopEvent(void* handle) {
  const Handle own = Handle::Of(handle);
  if (own.is_launch == 0 && own.is_group_call == 0) return 0;
  ThreadRecorder::With([&](ThreadRecorder& thread) {
    if (own.is_group_call != 0) return PerThread<OpenGroup>().End(thread, own.number);
    const OpenLaunch& launch = PerThread<OpenLaunch>();
    RecordLaunch(thread, launch.id, launch.begin_ticks, 0, 1);
  });
  return 0;
}

int RecordState(void* /*handle*/, int /*state*/, void* /*arguments*/) { return 0; }

constexpr int kEventsOfV4 = abi::kGroup | abi::kCollective | abi::kPointToPoint;
constexpr int kEventsOfV5 = kEventsOfV4 | abi::kGroupCall | abi::kCollectiveCall |
                            abi::kPointToPointCall | abi::kKernelLaunch;

int InitV4(void** context, int* mask, const char* /*name*/, uint64_t hash, int /*nodes*/,
           int members, int member, void* /*log*/) {
  return Init(context, mask, hash, members, member, kEventsOfV4);
}

int InitV5(void** context, uint64_t hash, int* mask, const char* /*name*/, int /*nodes*/,
           int members, int member, void* /*log*/) {
  return Init(context, mask, hash, members, member, kEventsOfV5);
}

}  // namespace

// NOLINTBEGIN(readability-identifier-naming): NCCL looks for these names.
extern "C" {
[[gnu::visibility("default")]] abi::PluginV4 ncclProfiler_v4{
    "libprof", InitV4, StartEvent<abi::EventV4>, StopEvent, RecordState, Finalize};
[[gnu::visibility("default")]] abi::PluginV5 ncclProfiler_v5{
    "libprof", InitV5, StartEvent<abi::EventV5>, StopEvent, RecordState, Finalize};
}
// NOLINTEND(readability-identifier-naming)

}  // namespace libprof::nccl
