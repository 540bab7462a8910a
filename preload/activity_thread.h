// How NVTX and NCCL record on the program's own threads.
#pragma once

#include <pthread.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "collector/activity_recorder.h"
#include "collector/guards.h"
#include "collector/log.h"
#include "preload/process.h"

namespace libprof {

// A State for each thread, made at its first use and destroyed with the thread. Unlike a
// thread_local, the main thread's outlives the program's static destructors.
template <typename State>
class PerThread {
 public:
  static State& Get() {
    if (slot_.state == nullptr || slot_.generation != process::generation) [[unlikely]] {
      const IoGuard io_guard;
      static const pthread_key_t key = MakeKey();
      slot_ = {new State, process::generation};
      pthread_setspecific(key, slot_.state);
    }
    return *slot_.state;
  }

 private:
  struct Slot {
    State* state;
    uint32_t generation;
  };

  static pthread_key_t MakeKey() {
    const auto destroy = [](void* /*state*/) {
      const Slot slot = std::exchange(slot_, {});
      if (slot.generation == process::generation) delete slot.state;
    };
    pthread_key_t key = 0;
    if (pthread_key_create(&key, destroy) != 0) throw std::bad_alloc();
    return key;
  }

  [[gnu::tls_model("initial-exec")]] static inline thread_local constinit Slot slot_{};
};

// Threads: only the owner calls anything.
class ActivityThread {
 public:
  // Runs `work` with the calling thread's object. It is skipped, and counted, where it cannot be
  // run: without memory, or in a signal handler that broke into other work.
  template <typename Work>
  static void With(Work work) noexcept {
    const ErrnoGuard errno_guard;
    if (std::exchange(busy_, true)) return CountLoss();
    std::atomic_signal_fence(std::memory_order_seq_cst);
    try {
      ActivityThread& thread = PerThread<ActivityThread>::Get();
      if (thread.recorder_) work(thread);
    } catch (const std::exception&) {
      CountLoss();
      log::WarnOnce("out of memory: some ranges and NCCL operations are counted but not recorded");
    }
    std::atomic_signal_fence(std::memory_order_seq_cst);
    busy_ = false;
  }

  static void CountLoss() noexcept {
    if (TraceFile* file = file_) file->CountUnrecordedActivity();
  }

  ActivityThread() {
    TraceFile* file = file_ = process::TraceOfActivities();
    if (file != nullptr) recorder_.emplace(*file, ActivityRecorder::Source::kThread);
  }

  uint32_t id() const { return id_; }
  void Add(const ActivityShape& shape, const Activity& activity) {
    if (recorder_) recorder_->Add(shape, activity);
  }

 private:
  [[gnu::tls_model("initial-exec")]] static inline thread_local constinit bool busy_ = false;
  static inline std::atomic<TraceFile*> file_ = nullptr;

  const uint32_t id_ = static_cast<uint32_t>(syscall(SYS_gettid));
  std::optional<ActivityRecorder> recorder_;
};

}  // namespace libprof
