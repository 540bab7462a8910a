// A process's groups of torch.distributed, and its operations that have not ended.
#pragma once

#include <fmt/format.h>

#include <deque>
#include <map>

#include "collector/call_recorder.h"
#include "preload/process.h"
#include "preload/torch/communication.h"
#include "proto/training.h"

namespace libprof::torch {

// These keep our ids apart from those of an MPI in the same process.
inline constexpr uint32_t kFirstGroupId = uint32_t{1} << 30;
inline constexpr uint64_t kGroupHandles = uint64_t{1} << 62;
inline constexpr uint64_t kFirstRequestId = uint64_t{1} << 52;  // A double holds it.

class Caller;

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

  OperationChannel ChannelOf(const ShapeKey& key) {
    OperationChannel channel{WorldRank(key.peer()), key.tag()};
    if (key.action() == Action::kCollective) {
      channel.counter = &collectives;
    } else if (key.action() != Action::kNone && channel.peer >= 0 && key.tag() >= 0) {
      channel.counter = &channels[{key.action(), channel.peer, CounterOf(key.tag())}];
    }
    return channel;
  }
};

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
  uint32_t open_calls = 0;  // Those that have failed and been left open among them.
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
  // While a thread is in a backward pass: its line, and its calls.
  uintptr_t backward_line = 0;
  Caller* backward_caller = nullptr;
};

}  // namespace libprof::torch
