#include "preload/cuda/allocation_calls.h"

#include <unwind.h>

#include "collector/clock.h"
#include "collector/stack_texts.h"
#include "preload/thread_recorder.h"

namespace libprof::cuda {
namespace {

struct AllocatingThread {
  // Most of them are ours, CUPTI's and CUDA's, which a reader takes off.
  static constexpr size_t kMaxFrames = 24;

  const abi::Allocator* open = nullptr;  // The outermost call, if it is in one.
  uint64_t begin_ticks = 0;
  std::array<uintptr_t, kMaxFrames> frames{};
  size_t depth = 0;
  StackTexts texts;

  void Unwind() {
    depth = 0;
    _Unwind_Backtrace(
        [](_Unwind_Context* context, void* argument) {
          AllocatingThread& own = *static_cast<AllocatingThread*>(argument);
          const uintptr_t address = _Unwind_GetIP(context);
          if (address != 0) own.frames[own.depth++] = address;
          return address != 0 && own.depth < kMaxFrames ? _URC_NO_REASON : _URC_END_OF_STACK;
        },
        this);
  }
};

}  // namespace

void OnAllocationCall(const abi::Allocator& allocator, const abi::CallbackData& call) noexcept {
  ThreadRecorder::With([&](ThreadRecorder& thread) {
    auto& own = PerThread<AllocatingThread>();
    // The runtime's call makes the driver's.
    if (call.site == abi::kApiEnter) {
      if (own.open != nullptr) return;
      own.open = &allocator;
      own.begin_ticks = Clock::Now();
      return;
    }
    if (own.open != &allocator) return;
    own.open = nullptr;
    const uint64_t end_ticks = Clock::Now();
    const uint64_t* given = call.parameters;
    ActivityShape shape{{.kind = ActivityKind::kAllocationCall,
                         .thread = thread.id(),
                         .result = *call.result,
                         .bytes = allocator.is_pitched ? given[2] * given[3] : given[1]}};
    own.Unwind();
    if (own.depth == 0) return ThreadRecorder::CountLoss();
    own.texts.Describe(own.frames[0], std::span(own.frames).subspan(1, own.depth - 1), shape);
    const bool granted = *call.result == 0 && given[0] != 0;
    thread.Add(shape, {.begin = own.begin_ticks,
                       .duration = end_ticks - own.begin_ticks,
                       .value = granted ? *reinterpret_cast<const uint64_t*>(given[0]) : 0});
  });
}

}  // namespace libprof::cuda
