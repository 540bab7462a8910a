#pragma once

#include <memory>
#include <string>
#include <vector>

#include "collector/python_frames.h"
#include "proto/activities.h"

namespace libprof::sampling {

struct SampledModule {
  uint32_t id = 0;
  std::string definition;  // From WriteModule.
};

struct SampledFrame {
  const SampledModule* module = nullptr;  // It lasts for good. Null for code outside all modules.
  uint64_t address = 0;                   // In the module's file.
  std::shared_ptr<const PythonFrames::Code>
      code;  // If set, it is Python's, and has a line instead.
  uint32_t line = 0;
  bool is_entry = false;  // As in PythonFrames::Frame.
};
using SampledStack = std::vector<SampledFrame>;  // Innermost first.

// What a thread was doing at one instant.
struct Sample {
  uint32_t thread = 0;  // 0 stands for those that ended before they were seen.
  ThreadState state = ThreadState::kUnknown;
  uint64_t monotonic_ns = 0;
  int64_t weight_ns = 0;  // How much of the thread's time it stands for.
  SampledStack stack;
  std::string name;  // The file of its I/O, or else why it has no stack.
  std::string cpus;  // That it was allowed on.
};

}  // namespace libprof::sampling
