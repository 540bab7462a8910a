#pragma once

#include <map>
#include <mutex>

#include "collector/activity_recorder.h"
#include "collector/sample_ring.h"
#include "collector/stack_texts.h"

namespace libprof {

// Samples the call stacks of the process's threads into the trace. They are not disturbed: the
// kernel copies their stacks, and whoever polls unwinds the copies.
//
// Threads: any thread may call anything.
class Sampler {
 public:
  // Null if LIBPROF_SAMPLE is 0 or, after a warning, if it cannot be done here. No fork may happen
  // while `fork_mutex` is held, since a child would find the loader locked.
  static Sampler* Start(TraceFile& file, std::mutex& fork_mutex);

  // Takes what has been sampled, and looks for new threads. Returns when it should be called next.
  uint64_t Poll(uint64_t now_ns) noexcept;
  void Finish() noexcept;

 private:
  Sampler(TraceFile& file, std::mutex& fork_mutex, uint64_t period_ns);

  void FindThreads();
  void Drain();
  void Record(pid_t thread, const SampleRing::Sample& sample);

  TraceFile& file_;
  std::mutex& fork_mutex_;
  const uint64_t period_ns_;

  std::mutex mutex_;  // Guards all below.
  std::unique_ptr<StackUnwinder> unwinder_;
  std::map<pid_t, std::unique_ptr<SampleRing>> rings_;  // Null for a thread that is not sampled.
  ActivityRecorder recorder_;
  uint64_t search_ns_ = 0;
  uint64_t flush_ns_ = 0;
  bool finished_ = false;
  std::string memory_;
  std::vector<uintptr_t> callers_;
  StackTexts texts_;
};

}  // namespace libprof
