// What the traced functions mean. For MPI that comes from preload/mpi/functions.table.
#pragma once

#include <algorithm>
#include <cstdint>
#include <span>
#include <string_view>

#include "merge/model/communication_kernels.h"
#include "proto/activities.h"

namespace libprof {

// What a function can wait for.
enum class Role : uint8_t {
  kOther,
  kSend,
  kSynchronousSend,  // Or its posting. It never completes before its receive is posted.
  kBufferedSend,     // Its request needs no other rank.
  kReceive,
  kSendReceive,
  kProbe,
  kWait,
  kWaitAll,
  kWaitAny,
  kTest,
  kTestMany,
  kPollingProbe,
  kOtherPoll,
  // Collectives, blocking or not, by whose arrival a rank needs.
  kAllToAll,
  kFromRoot,
  kToRoot,
  kWithSome,
  // Those that need all, and take no number.
  kFreeWindow,
  kFinalize,
  kAbort,
};

inline bool IsMessage(Role role) { return role >= Role::kSend && role <= Role::kProbe; }
inline bool IsPoll(Role role) { return role >= Role::kTest && role <= Role::kOtherPoll; }
inline bool IsNumberedCollective(Role role) {
  return role >= Role::kAllToAll && role <= Role::kWithSome;
}

// The collectives that move the program's data among all members, and the barrier.
enum class CollectiveKind : uint8_t {
  kNone,
  kBarrier,
  kBcast,
  kScatter,
  kScatterv,
  kGather,
  kGatherv,
  kReduce,
  kAllgather,
  kAllgatherv,
  kAlltoall,
  kAlltoallv,
  kAlltoallw,
  kAllreduce,
  kReduceScatter,
  kReduceScatterBlock,
  kScan,
  kExscan,
};

enum class Effect : uint8_t { kNone, kStartsMpi, kEndsMpi, kFreesObject, kMakesDatatype };

struct FunctionInfo {
  std::string_view name;
  std::string_view plain_name;  // The same for a function and its form for large counts.
  Role role = Role::kOther;
  CollectiveKind collective = CollectiveKind::kNone;
  Effect effect = Effect::kNone;
  bool is_of_torch = false;
  bool only_enqueues = false;  // Its operation runs on a GPU, where NCCL's plugin sees the waiting.

  bool IsStartup() const { return effect == Effect::kStartsMpi || effect == Effect::kEndsMpi; }
};

// Sorted by name. It is generated.
std::span<const FunctionInfo> FunctionTable();

// These have no `name`, and their `plain_name` is the operation's.
const FunctionInfo& InfoOfTorch(std::string_view backend, std::string_view operation);
// Of the call that waits for such an operation, whose name it has.
inline constexpr FunctionInfo kTorchWait{.role = Role::kWaitAll, .is_of_torch = true};

// A function that the table lacks means nothing.
inline const FunctionInfo& InfoOf(std::string_view function) {
  static constexpr FunctionInfo kUnknown;
  if (const size_t colon = function.find(':'); colon != std::string_view::npos)
    return InfoOfTorch(function.substr(0, colon), function.substr(colon + 1));
  const std::span<const FunctionInfo> table = FunctionTable();
  const auto found = std::ranges::lower_bound(table, function, {}, &FunctionInfo::name);
  return found != table.end() && found->name == function ? *found : kUnknown;
}

// What a call of CUDA's does towards a graph that can be launched.
enum class GraphCall : uint8_t { kNone, kBeginCapture, kEndCapture, kInstantiate, kChange };

// CUDA's calls and kernels have no table, since every release adds some. This is the one place
// that reads their names, and the Catalog keeps the result for each text.
struct CudaInfo {
  bool launches_work = false;
  bool launches_kernel = false;
  bool synchronises = false;
  bool blocks = false;  // Until the GPU has done some work, as freeing memory does too.
  bool awaits_all_streams = false;
  bool is_of_host = false;
  bool maps_memory = false;
  bool is_nccl_kernel = false;
  GraphCall graph_call = GraphCall::kNone;
  std::string_view other_library;  // Of a kernel outside NCCL that communicates.

  bool Communicates() const { return is_nccl_kernel || !other_library.empty(); }

  static CudaInfo Of(std::string_view name) {
    const auto has = [&](std::string_view part) {
      return name.find(part) != std::string_view::npos;
    };
    GraphCall graph_call = GraphCall::kNone;
    if (has("StreamBeginCapture")) graph_call = GraphCall::kBeginCapture;
    if (has("StreamEndCapture")) graph_call = GraphCall::kEndCapture;
    if (has("GraphInstantiate")) graph_call = GraphCall::kInstantiate;
    if (has("GraphExecUpdate") || has("GraphClone") || has("ChildGraph") || has("CaptureToGraph"))
      graph_call = GraphCall::kChange;
    return {.launches_work = LaunchesWork(name),
            .launches_kernel = has("Launch") && has("Kernel"),
            .synchronises = has("Synchronize"),
            .blocks = has("Synchronize") || (has("Free") && !has("Async")),
            .awaits_all_streams = has("DeviceSynchronize") || has("CtxSynchronize"),
            .is_of_host = has("Host"),
            .maps_memory = name == "cuMemCreate",
            .is_nccl_kernel = name.starts_with("nccl") || name.starts_with("void nccl"),
            .graph_call = graph_call,
            .other_library = CommunicationLibraryOf(name)};
  }
};

}  // namespace libprof
