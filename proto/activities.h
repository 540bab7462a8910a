// The vocabulary of an Activities frame: what NVTX, CUDA, NCCL and OpenMP did, and what the sampler
// saw. docs/development/trace-format.md says which fields each kind has. All enumerators' values
// are stored.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <set>
#include <string>
#include <string_view>
#include <vector>

#include "proto/messages.h"

namespace libprof {

enum class ActivityKind : uint8_t {
  kNone = 0,
  kRange = 1,
  kRangeBegin = 2,  // Counts only if no kRange of the same time and id follows.
  kMark = 3,
  kThreadName = 4,
  kRuntimeCall = 5,
  kDriverCall = 6,
  kKernel = 7,
  kCopy = 8,
  kSet = 9,
  kGraph = 10,
  kSynchronisation = 11,
  kAllocation = 12,
  kRelease = 13,
  kPool = 14,
  kOverhead = 15,
  kNcclOperation = 16,
  kNcclLaunch = 17,
  kCpuSample = 18,       // Before format version 4. It is read as a kSample.
  kAllocationCall = 19,  // Where an allocation was asked for, whether it was granted or not.
  kGap = 20,             // A time in which CUDA was not traced, and that has ended.
  kSample = 21,
  kParallelRegion = 22,  // OpenMP's, on the thread that started it.
  kParallelWork = 23,    // One thread's part in a kParallelRegion.
  kOpenRange = 24,       // Repeats a kRangeBegin in a later frame, for `prof status`.
};
inline constexpr ActivityKind kLastActivityKind = ActivityKind::kOpenRange;

inline bool IsCall(ActivityKind kind) {
  return kind == ActivityKind::kRuntimeCall || kind == ActivityKind::kDriverCall;
}

// Whether it runs on a GPU.
inline bool IsWork(ActivityKind kind) {
  return kind >= ActivityKind::kKernel && kind <= ActivityKind::kGraph;
}

inline std::string_view NameOfWork(ActivityKind kind) {
  constexpr auto kNames = std::to_array<std::string_view>({"kernel", "copy", "memset", "graph"});
  return kNames.at(static_cast<size_t>(kind) - static_cast<size_t>(ActivityKind::kKernel));
}

// Whether a function of CUDA's, by its name, may put such work on a stream.
inline bool LaunchesWork(std::string_view function) {
  const auto has = [&](std::string_view part) {
    return function.find(part) != std::string_view::npos;
  };
  return has("Launch") || has("Memcpy") || has("Memset");
}

// Whether the shape's texts are a ModuleList and a SampledStack, and no names.
inline bool HasStack(ActivityKind kind) {
  return kind == ActivityKind::kCpuSample || kind == ActivityKind::kAllocationCall ||
         kind == ActivityKind::kParallelRegion;
}

// ActivityShape::variant, by kind.
enum class Payload : uint8_t { kNone, kUnsigned, kSigned, kReal };  // Of ranges and marks.
// Of a sample.
enum class ThreadState : uint8_t {
  kUnknown,  // Nothing can be sampled, for the reason in its name.
  kRunning,
  kInKernel,
  kIo,  // On a CPU or off it.
  kBlocked,
  kPreempted,
  kGc,
  kEnded,
};
enum class GapCause : uint8_t { kForced, kPause };
enum class Direction : uint8_t {
  kUnknown,
  kHostToDevice,
  kDeviceToHost,
  kDeviceToDevice,
  kHostToHost,
  kPeerToPeer,
};
enum class NcclFunction : uint8_t {
  kOther,
  kAllReduce,
  kAllGather,
  kReduceScatter,
  kBroadcast,
  kReduce,
  kAllToAll,
  kGather,
  kScatter,
  kSend,
  kReceive,
};

// By NcclFunction, as NCCL's plugin interface spells them.
inline constexpr auto kNcclFunctionNames = std::to_array<std::string_view>(
    {"Other", "AllReduce", "AllGather", "ReduceScatter", "Broadcast", "Reduce", "AlltoAll",
     "Gather", "Scatter", "Send", "Recv"});

inline bool IsPointToPoint(NcclFunction function) {
  return function == NcclFunction::kSend || function == NcclFunction::kReceive;
}

// An operation that was captured into a graph has a larger number in common with the rest of its
// capture, or else this.
inline constexpr uint32_t kUnknownCapture = 1;
// Such operations are numbered from here, since NCCL leaves them out of its own numbers.
inline constexpr uint64_t kFirstCaptured = uint64_t{1} << 48;
// The id of an operation's launch has the number of its group of calls from this bit up.
inline constexpr int kNcclGroupShift = 20;

enum class MemoryKind : uint8_t { kUnknown, kPageable, kPinned, kDevice, kManaged };

// The NVTX domain of XLA's ranges.
inline constexpr std::string_view kXlaDomain = "TSL";

// Longer texts are cut, and end in "...".
inline constexpr size_t kMaxActivityTextBytes = size_t{16} << 10;

// All that repeats from one activity to the next: ActivityShape in trace.proto.
struct ActivityShape {
  // It has no padding, so that its bytes can be hashed.
  struct Numbers {
    ActivityKind kind = ActivityKind::kNone;
    uint8_t variant = 0;
    MemoryKind from_memory = MemoryKind::kUnknown;
    MemoryKind to_memory = MemoryKind::kUnknown;
    uint32_t thread = 0;
    uint32_t device = 0;
    uint32_t stream = 0;
    uint32_t graph = 0;
    std::array<uint32_t, 3> grid{};
    std::array<uint32_t, 3> block{};
    uint32_t registers = 0;
    uint32_t static_shared_bytes = 0;
    uint32_t dynamic_shared_bytes = 0;
    uint32_t result = 0;
    uint32_t peer_plus_one = 0;
    uint32_t member_plus_one = 0;
    uint32_t members = 0;
    uint64_t communicator = 0;
    uint64_t bytes = 0;

    bool IsPageable() const {
      return from_memory == MemoryKind::kPageable || to_memory == MemoryKind::kPageable;
    }
  };
  static_assert(std::has_unique_object_representations_v<Numbers>);

  Numbers numbers;
  std::string_view name;
  std::string_view detail;
};

// What does not repeat.
struct Activity {
  uint64_t begin = 0;
  uint64_t duration = 0;
  uint64_t id = 0;
  uint64_t value = 0;

  bool operator==(const Activity&) const = default;
};

// A call with a value stands for so many polls, and its id is the time inside them.
inline bool IsRunOfPolls(ActivityKind kind, uint64_t value) { return IsCall(kind) && value != 0; }

// Mirrors of the messages in trace.proto.

struct ActivitiesStart {
  uint32_t source = 0;
  uint64_t sequence = 0;
  uint64_t records_before = 0;
  ClockPoint clock;
  bool monotonic = false;
  uint64_t unrecorded = 0;
  uint64_t paused = 0;
};

struct ActivitiesEnd {
  uint64_t records = 0;
  uint64_t earliest = 0;
  uint64_t latest = 0;

  void Add(const Activity& activity) {
    if (records++ == 0 || activity.begin < earliest) earliest = activity.begin;
    if (activity.begin + activity.duration > latest) latest = activity.begin + activity.duration;
  }
};

struct StackNode {
  uint32_t id = 0;
  uint32_t caller = 0;
  uint32_t module = 0;
  uint64_t address = 0;
  uint32_t function = 0;
  uint32_t file = 0;
  uint32_t line = 0;
};

struct DeviceInfo {
  uint32_t ordinal = 0;
  std::string uuid;
  std::string name;
  uint32_t threads_per_processor = 0;
  uint32_t blocks_per_processor = 0;
  uint32_t registers_per_processor = 0;
  uint32_t shared_bytes_per_processor = 0;
  uint32_t reserved_shared_bytes = 0;
  uint32_t processors = 0;
  uint32_t clock_khz = 0;
  uint32_t capability_major = 0;
  uint32_t capability_minor = 0;
  uint64_t memory_bytes_per_s = 0;
};

struct UnfinishedWork {
  ActivityKind kind = ActivityKind::kKernel;
  std::string name;
  uint32_t device = 0;
  uint32_t stream = 0;
  uint64_t monotonic_ns = 0;
  uint64_t queued = 0;
};

struct GpuStatus {
  std::string unavailable;
  std::vector<DeviceInfo> devices;
  uint32_t cupti_version = 0;
  uint64_t dropped = 0;
  uint64_t untimed = 0;
  uint64_t gap_monotonic_ns = 0;
  std::string gap_reason;
  bool ended = false;
  std::string pool_owner;
  bool gap_is_pause = false;
  std::set<std::string> flaws;
  std::set<std::string> pauses;
  bool kernels_only = false;
  std::vector<UnfinishedWork> unfinished;
  uint64_t unfinished_count = 0;

  // Whether it lacks records that the user did not leave out, and that cannot be counted.
  bool IsFlawed() const { return !flaws.empty() || (!gap_reason.empty() && !gap_is_pause); }
};

// GPU-1a2b3c4d-..., as nvidia-smi shows it. Empty for one that is not known.
std::string UuidText(std::string_view uuid);

}  // namespace libprof
