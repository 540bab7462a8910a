// Reads NCCL's operations from its NVTX ranges, for the communicators that the plugin does not see.
// It is what the source for NVTX asks of the one for NCCL, since no source includes another.
#pragma once

#include <cstdint>
#include <optional>
#include <string_view>

#include "preload/thread_recorder.h"

namespace libprof::nccl {

// What a range's payload holds.
struct Arguments {
  uint64_t communicator = 0;  // NCCL gives it from release 2.25.
  std::optional<uint64_t> bytes;
  int peer = -1;
  int members = 0;
  int member = -1;
};

// `name` is that of NCCL's function.
void BeginCall(ThreadRecorder& thread, std::string_view name, const Arguments& arguments);
void EndCall(ThreadRecorder& thread, std::string_view name, uint64_t begin_ticks,
             const Arguments& arguments);

}  // namespace libprof::nccl
