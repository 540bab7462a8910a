#pragma once

#include <sys/types.h>
#include <tsl/robin_map.h>

#include "preload/sampling/sample.h"

namespace libprof::sampling {

// Python's part of other threads' stacks.
//
// Threads: made on one of the program's, and then the sampler's alone.
class PythonStacks {
 public:
  // Null unless the process has an interpreter that can be read.
  static std::unique_ptr<PythonStacks> Find();

  explicit PythonStacks(const PythonFrames& frames) : frames_(frames) {}

  // After threads may have come or gone.
  void FindThreads();
  bool Knows(pid_t thread) const { return threads_.contains(thread); }

  // Empty for a thread that runs no Python, and if its frames changed as they were read.
  SampledStack Read(pid_t thread);
  bool IsCollectingGarbage(pid_t thread) const;

  bool IsInInterpreter(uintptr_t address) const { return Has(interpreter_, address); }
  // Of the loop that runs Python's frames, from one that is an entry inwards.
  bool IsInLoop(uintptr_t address) const { return Has(loop_, address); }

 private:
  using Range = std::pair<uintptr_t, uintptr_t>;
  struct Thread {
    uintptr_t owner;
    uintptr_t state;
  };

  static bool Has(Range range, uintptr_t address) {
    return address > range.first && address <= range.second;
  }

  const PythonFrames frames_;
  Range interpreter_;
  Range loop_;
  size_t id_offset_ = 0;  // Of a thread's id in what its pthread_t points to.
  std::map<pid_t, Thread> threads_;
  tsl::robin_map<uint64_t, std::shared_ptr<const PythonFrames::Code>> codes_;  // By identity.
};

}  // namespace libprof::sampling
