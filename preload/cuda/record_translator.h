#pragma once

#include "collector/activity_recorder.h"
#include "preload/cuda/call_table.h"
#include "preload/cuda/cupti_clock.h"
#include "preload/cuda/poll_coalescer.h"
#include "preload/cuda/stream_progress.h"

namespace libprof::cuda {

// Turns CUPTI's records into activities, on CLOCK_MONOTONIC. It names each device in `status`, and
// counts there what it must leave out.
// Threads: one at a time.
class RecordTranslator {
 public:
  RecordTranslator(const CallTable& calls, const CuptiClock& clock, ActivityRecorder& recorder,
                   GpuStatus& status)
      : calls_(calls), clock_(clock), recorder_(recorder), status_(status), polls_(recorder) {}

  // Calls of this thread are ours, and not the program's.
  void IgnoreThread(uint32_t thread) { own_thread_ = thread; }
  // The work of graphs is then tied to no launch.
  void DistrustGraphIds() { trusts_graph_ids_ = false; }

  void Translate(const abi::Kind* record);
  // For a record with no times, from a buffer lent at `lent_ns`. False unless it is work that may
  // still end.
  bool AddUnfinished(const abi::Kind* record, uint64_t lent_ns);
  // Writes what it has held back, and lists in the status what was added as unfinished.
  void EndRound();

 private:
  template <typename Work>
  ActivityShape ShapeOf(const Work& work);
  template <typename Work>
  void Add(const Work& work, const CuptiClock::Span& span);
  void Add(const abi::Api& call, const CuptiClock::Span& span);
  void Add(const abi::Memory& memory, const CuptiClock::Span& span);
  void Add(const abi::MemoryPool& pool, const CuptiClock::Span& span);
  void Add(const abi::Overhead& overhead, const CuptiClock::Span& span);
  uint32_t Device(uint32_t ordinal);

  const CallTable& calls_;
  const CuptiClock& clock_;
  ActivityRecorder& recorder_;
  GpuStatus& status_;
  PollCoalescer polls_;
  StreamProgress progress_;
  uint32_t own_thread_ = 0;
  bool trusts_graph_ids_ = true;
};

}  // namespace libprof::cuda
