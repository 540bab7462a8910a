// CUPTI's records do not say who asked for an allocation, nor how large one was that failed. Its
// callbacks do, on the program's own thread.
#pragma once

#include "preload/cuda/cupti_abi.h"

namespace libprof::cuda {

// For both ends of a call.
void OnAllocationCall(const abi::Allocator& allocator, const abi::CallbackData& call) noexcept;

}  // namespace libprof::cuda
