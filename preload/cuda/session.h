#pragma once

#include "preload/cuda/buffer_reader.h"
#include "preload/cuda/record_switch.h"
#include "preload/cuda/subscriber.h"

namespace libprof::cuda {

// Our use of CUPTI: when it records for us, when it is left to another profiler, and what the
// trace says of the times between.
// Threads: one at a time. It is never destroyed.
class Session {
 public:
  // Each job includes the jobs that are listed before it.
  enum class Job : uint8_t { kLook, kFlushCompleted, kFlushAll, kEnd };

  struct Hooks {
    Cupti::OnRequest* on_request;  // These two fill `queue`.
    Cupti::OnComplete* on_complete;
    void (*look)() noexcept;  // Has kLook done, and waits.
  };

  Session(TraceFile& file, const Cupti& cupti, BufferQueue& queue, const Hooks& hooks);

  // Throws Unavailable. Leave must then be called.
  void Start();
  void Leave();

  void IgnoreThread(uint32_t thread) { translator_.IgnoreThread(thread); }
  void Do(Job job);
  // When there is next something to look at, apart from what wakes the caller.
  uint64_t NextLookNs() const;

 private:
  enum class State : uint8_t {
    kOurs,
    kLent,  // To a framework's profiler.
    kLost,  // For good. No call of CUPTI's is safe.
  };

  void Claim();
  void FollowOthers(bool probe);
  void StepAside();
  void Lose(uint64_t since_ns, const std::string& reason);
  void UpdateSubscription();
  void FollowPauses();
  const char* WhyPaused() const;
  void SetRecords(bool on);
  void Flush(bool forced);
  void SetGap(uint64_t ns, const std::string& reason, GapCause cause = GapCause::kForced);
  void WriteStatus();

  const Window& window_;
  const Cupti& cupti_;
  BufferQueue& queue_;
  const Hooks hooks_;
  const CallTable calls_;
  GpuStatus status_;
  ActivityRecorder recorder_;
  CuptiClock clock_;
  RecordTranslator translator_;
  BufferReader reader_;
  RecordSwitch records_;
  Subscriber subscriber_;

  State state_ = State::kOurs;
  bool has_frameworks_;  // Or may have. They will ask for the slot.
  bool has_traced_ = false;
  bool hears_start_ = false;  // No call of cudaProfilerStart can have been missed, or will be.
  int their_thread_ids_ = 0;
  uint64_t flushed_ns_;
  uint64_t failed_ns_ = 0;  // When a flush last failed, unless CUPTI has shown life since.
};

}  // namespace libprof::cuda
