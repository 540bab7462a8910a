#include "merge/analyse/memory/allocations.h"

namespace libprof {
namespace {

// The runtime is part of most programs.
bool IsCudaRuntime(const Source& frame) {
  return frame.function.find("cudaMalloc") != std::string::npos ||
         frame.function.starts_with("libcudart_static") || frame.function.starts_with("__cudart");
}

}  // namespace

std::optional<Allocations::Block> Allocations::Add(const RunActivity& activity) {
  const ActivityShape::Numbers& shape = activity.shape;
  if (shape.kind == ActivityKind::kAllocationCall && activity.value != 0) NoteCall(activity);
  if ((shape.kind != ActivityKind::kAllocation && shape.kind != ActivityKind::kRelease) ||
      (shape.to_memory != MemoryKind::kDevice && shape.to_memory != MemoryKind::kManaged)) {
    return std::nullopt;
  }
  // Also for an allocation, where the release of the one before was lost.
  const auto old = live_.extract(activity.value);
  if (old) Drop(old.mapped());
  if (shape.kind == ActivityKind::kRelease) return old ? std::optional(old.mapped()) : std::nullopt;
  const auto call = awaited_.extract(activity.value);
  const Block block{shape.bytes, shape.device, call ? call.mapped() : 0, activity.begin_ns};
  Hold(live_[activity.value] = block);
  return block;
}

// The two have different clocks, so the allocation may seem to come a little before its call.
void Allocations::NoteCall(const RunActivity& call) {
  constexpr int64_t kSkewNs = 1'000'000;
  constexpr size_t kMaxAwaited = 4096;
  const auto block = live_.find(call.value);
  if (block != live_.end() && block->second.stack == 0 &&
      call.begin_ns - block->second.at_ns < kSkewNs) {
    Drop(block->second);
    block->second.stack = call.stack;
    Hold(block->second);
    return;
  }
  if (awaited_.size() == kMaxAwaited) awaited_.clear();
  awaited_[call.value] = call.stack;
}

void Allocations::Hold(const Block& block) {
  Held& held = by_stack_[block.stack];
  held = {held.count + 1, held.bytes + block.bytes};
  bytes_ += block.bytes;
}

void Allocations::Drop(const Block& block) {
  Held& held = by_stack_[block.stack];
  held = {held.count - 1, held.bytes - block.bytes};
  bytes_ -= block.bytes;
}

std::vector<Source> FramesOfAllocation(uint32_t stack, SourceNames& names) {
  constexpr size_t kFrames = 3;
  std::vector<Source> frames = names.OfStack(stack);
  frames.erase(frames.begin(),
               std::ranges::find_if(frames.rbegin(), frames.rend(), IsCudaRuntime).base());
  const auto entry = std::ranges::find(frames, "main", &Source::function);
  if (entry != frames.end()) frames.erase(entry + 1, frames.end());
  frames.resize(std::min(frames.size(), kFrames));
  return frames;
}

}  // namespace libprof
