// A caching allocator that reports as PyTorch's does. It takes one segment from each GPU, so CUDA
// sees nothing of what happens inside.
#include <cuda.h>

#include <array>
#include <cstdlib>
#include <stdexcept>

#include "tests/gpu/c10_double.h"

namespace {

constexpr size_t kSegmentBytes = size_t{1} << 30;
constexpr int8_t kCudaType = 1;

struct Segment {
  CUdeviceptr address = 0;
  size_t allocated = 0;
};
std::array<Segment, 2> segments;

void Reserve(int device, Segment& segment) {
  CUcontext context = nullptr;
  if (cuInit(0) != CUDA_SUCCESS || cuDevicePrimaryCtxRetain(&context, device) != CUDA_SUCCESS ||
      cuCtxSetCurrent(context) != CUDA_SUCCESS ||
      cuMemAlloc(&segment.address, kSegmentBytes) != CUDA_SUCCESS)
    std::abort();
}

}  // namespace

// Allocates that many bytes, or releases them if they are negative. False if it is refused.
extern "C" bool ChangePool(int device, int64_t bytes) {
  Segment& segment = segments.at(device);
  if (segment.address == 0) Reserve(device, segment);
  const c10::Device named{kCudaType, static_cast<int8_t>(device)};
  if (segment.allocated + bytes <= kSegmentBytes) {
    segment.allocated += bytes;
    c10::reportMemoryUsageToProfiler(&segment, bytes, segment.allocated, kSegmentBytes, named);
    return true;
  }
  try {
    c10::reportOutOfMemoryToProfiler(bytes, segment.allocated, kSegmentBytes, named);
  } catch (const std::length_error&) {
    return false;
  }
  std::abort();
}

// As a library does that knows nothing of the pool.
extern "C" bool AllocateBesidePool(int64_t bytes) {
  CUdeviceptr address = 0;
  return cuMemAlloc(&address, bytes) == CUDA_SUCCESS;
}
