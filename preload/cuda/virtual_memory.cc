#include "preload/cuda/virtual_memory.h"

#include <map>

#include "collector/clock.h"
#include "preload/thread_recorder.h"

namespace libprof::cuda::virtual_memory {
namespace {

struct Block {
  uint64_t bytes;
  uint32_t device;
  uint32_t users = 1;  // Its handles and its mappings.
};

// Under process::TableMutex, and never destroyed.
struct Blocks {
  std::map<uint64_t, Block> by_handle;
  std::map<uint64_t, uint64_t> handle_at;  // By address.
  std::set<uint32_t> recent_calls;
  std::set<uint32_t> devices;

  // Of the call in hand: handles, with the blocks that it has made or freed.
  using Changes = std::vector<std::pair<uint64_t, Block>>;

  bool Use(uint64_t handle) {
    const auto block = by_handle.find(handle);
    if (block != by_handle.end()) ++block->second.users;
    return block != by_handle.end();
  }

  void Leave(uint64_t handle, Changes& changes) {
    const auto block = by_handle.find(handle);
    if (block == by_handle.end() || --block->second.users != 0) return;
    changes.emplace_back(*block);
    by_handle.erase(block);
  }

  Changes Apply(const abi::Callback& function, const uint64_t* given) {
    const auto handle_left = [&] { return *reinterpret_cast<const uint64_t*>(given[0]); };
    Changes changes;
    if (function == abi::kMemCreate) {
      const auto& place = *reinterpret_cast<const abi::AllocationProperties*>(given[2]);
      if (place.location_type != abi::kOnDevice) return changes;
      changes.emplace_back(
          *by_handle.insert_or_assign(handle_left(), Block{given[1], place.device}).first);
      devices.insert(place.device);
    } else if (function == abi::kMemRetain) {
      Use(handle_left());
    } else if (function == abi::kMemMap) {
      if (Use(given[3])) handle_at[given[0]] = given[3];
    } else if (function == abi::kMemRelease) {
      Leave(given[0], changes);
    } else {
      for (auto at = handle_at.lower_bound(given[0]);
           at != handle_at.end() && at->first - given[0] < given[1]; at = handle_at.erase(at)) {
        Leave(at->second, changes);
      }
    }
    return changes;
  }
};

Blocks& TheBlocks() {
  static auto* const blocks = new Blocks;
  return *blocks;
}

}  // namespace

void OnCall(const abi::Callback& function, const abi::CallbackData& call) noexcept {
  constexpr size_t kMaxRecentCalls = size_t{1} << 14;
  ThreadRecorder::With([&](ThreadRecorder& thread) {
    std::unique_lock lock(process::TableMutex());
    Blocks& blocks = TheBlocks();
    if (call.site == abi::kApiEnter) {
      std::set<uint32_t>& recent = blocks.recent_calls;
      if (recent.size() == kMaxRecentCalls) recent.erase(recent.begin());
      recent.insert(call.correlation);
      return;
    }
    if (*call.result != 0) return;
    const Blocks::Changes changes = blocks.Apply(function, call.parameters);
    lock.unlock();
    for (const auto& [handle, block] : changes) {
      thread.Add({{.kind = block.users != 0 ? ActivityKind::kAllocation : ActivityKind::kRelease,
                   .to_memory = MemoryKind::kDevice,
                   .thread = thread.id(),
                   .device = block.device,
                   .bytes = block.bytes}},
                 {.begin = Clock::Now(), .id = call.correlation, .value = handle});
    }
  });
}

bool HasCounted(uint32_t correlation) {
  const std::lock_guard lock(process::TableMutex());
  return TheBlocks().recent_calls.contains(correlation);
}

std::set<uint32_t> Devices() {
  const std::lock_guard lock(process::TableMutex());
  return TheBlocks().devices;
}

}  // namespace libprof::cuda::virtual_memory
