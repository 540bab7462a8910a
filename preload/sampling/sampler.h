#pragma once

#include <mutex>

#include "collector/stoppable_thread.h"
#include "preload/sampling/sample_writer.h"
#include "preload/sampling/stacks.h"

namespace libprof::sampling {

// Samples the states and stacks of the process's threads, at random intervals, from a thread of its
// own. That thread has none of the process's descriptors, so it must not write or log anything: it
// queues its samples for the watcher.
//
// Threads: any thread may call anything.
class Sampler {
 public:
  // Null if LIBPROF_SAMPLE is 0. It is never destroyed. `fork_mutex` is as for Stacks.
  static Sampler* Start(TraceFile& file, std::mutex& fork_mutex);

  // Moves what has been sampled into the trace.
  void Write() noexcept;
  void Finish() noexcept;

 private:
  Sampler(TraceFile& file, std::mutex& fork_mutex, uint32_t hz);

  void Run() noexcept;
  void SampleUntilStopped();
  void Queue(std::vector<Sample>& samples);
  void GiveUp(const std::string& reason);

  TraceFile& file_;
  const uint32_t hz_;
  const bool uses_timer_;
  const pid_t first_thread_;
  Stacks stacks_;
  StoppableThread thread_;

  std::mutex queue_mutex_;
  std::vector<Sample> queue_;
  std::mutex writer_mutex_;  // Taken before the other.
  SampleWriter writer_;
};

}  // namespace libprof::sampling
