#pragma once

#include <deque>
#include <mutex>

#include "collector/module_table.h"
#include "preload/sampling/python_stacks.h"
#include "preload/sampling/unwinder.h"

namespace libprof::sampling {

// Makes a sample's stack, of native frames and Python's.
//
// Threads: made on one of the program's, and then the sampler's alone.
class Stacks {
 public:
  // No fork may happen while `fork_mutex` is held, since a child would find the loader locked.
  explicit Stacks(std::mutex& fork_mutex) : fork_mutex_(fork_mutex) {}

  // Null where there is none.
  PythonStacks* python() { return python_.get(); }

  // `script` is Python's stack at the same instant.
  SampledStack Unwind(const StackView& view, const SampledStack& script);

 private:
  SampledFrame FrameAt(uintptr_t address);
  SampledStack Merge(const SampledStack& script);

  std::mutex& fork_mutex_;
  const std::unique_ptr<PythonStacks> python_ = PythonStacks::Find();
  Unwinder unwinder_;
  std::vector<uintptr_t> addresses_;
  uint64_t changes_ = 0;  // Of the loader's list.
  ModuleList ids_;
  ModuleTable table_{&ids_};
  std::deque<SampledModule> modules_;  // By id - 1.
};

}  // namespace libprof::sampling
