// Stands for PyTorch's profiler, which must get every report as it was made.
#include "tests/gpu/c10_double.h"

#include <stdexcept>

namespace {

uint64_t checksum = 0;

void Note(int64_t bytes, size_t allocated, size_t reserved, c10::Device device) {
  for (const uint64_t value :
       {static_cast<uint64_t>(bytes), allocated, reserved, static_cast<uint64_t>(device.type),
        static_cast<uint64_t>(device.index)})
    checksum = checksum * 31 + value;
}

}  // namespace

void c10::reportMemoryUsageToProfiler(void* /*block*/, int64_t change, size_t allocated,
                                      size_t reserved, Device device) {
  Note(change, allocated, reserved, device);
}

// The real one may throw too, and that must pass through the hook.
void c10::reportOutOfMemoryToProfiler(int64_t bytes, size_t allocated, size_t reserved,
                                      Device device) {
  Note(bytes, allocated, reserved, device);
  throw std::length_error("refused");
}

extern "C" uint64_t ChecksumOfReports() { return checksum; }
