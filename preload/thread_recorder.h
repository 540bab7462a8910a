// What every source records through on the program's own threads. It knows none of them.
#pragma once

#include <memory>
#include <optional>

#include "collector/activity_recorder.h"
#include "collector/call_recorder.h"
#include "collector/guards.h"
#include "collector/overhead_meter.h"
#include "preload/process.h"

namespace libprof {

// Records one thread's events. There are two kinds: calls, which are matched with the calls of
// other ranks, and activities, which are any other named stretch of time. Each kind gets a buffer
// when it is first used. The recorder also keeps each source's state for the thread. Unlike a
// thread_local object, the main thread's state outlives the program's static destructors, and a
// forked child starts afresh.
//
// Threads: only the owner calls anything. All but With and CountLoss may throw std::bad_alloc.
class ThreadRecorder {
 public:
  [[gnu::always_inline]] static ThreadRecorder& Own() {
    if (own_ == nullptr || own_->generation_ != process::generation) [[unlikely]]
      Start();
    return *own_;
  }

  // Runs `work` with the calling thread's recorder, to add activities. It is skipped, and counted,
  // where it cannot be run: without memory, or in a signal handler that broke into other work.
  template <typename Work>
  [[gnu::always_inline]] static void With(Work work) noexcept {
    const ErrnoGuard errno_guard;
    if (std::exchange(is_busy_, true)) return CountLoss();
    std::atomic_signal_fence(std::memory_order_seq_cst);
    try {
      ThreadRecorder& thread = Own();
      if (thread.activities_ || thread.OpenActivities()) {
        thread.meter_->Enter();
        work(thread);
        thread.meter_->Leave();
      }
    } catch (const std::exception&) {
      GiveUp();
    }
    std::atomic_signal_fence(std::memory_order_seq_cst);
    is_busy_ = false;
  }

  static void CountLoss() noexcept;

  ThreadRecorder(const ThreadRecorder&) = delete;
  ThreadRecorder& operator=(const ThreadRecorder&) = delete;
  ~ThreadRecorder();

  // The operating system's.
  uint32_t id() const { return id_; }

  // Inside With.
  ActivityRecorder& activities() { return *activities_; }  // NOLINT(*-optional-access)
  void Add(const ActivityShape& shape, const Activity& activity) {
    activities().Add(shape, activity);
  }

  // The first source to ask gives the arguments of CallRecorder's constructor.
  template <typename... Arguments>
  CallRecorder& OpenCalls(Arguments&&... arguments) {
    if (!calls_) calls_ = std::make_unique<CallRecorder>(std::forward<Arguments>(arguments)...);
    return *calls_;
  }

  // A source's state, made from `arguments` at its first use. It is destroyed before the buffers.
  template <typename State, typename... Arguments>
  [[gnu::always_inline]] State& Get(Arguments&&... arguments) {
    Slot<State>& slot = slot_<State>;
    if (slot.owner != serial_) [[unlikely]] {
      const IoGuard io_guard;
      const auto state = std::make_shared<State>(std::forward<Arguments>(arguments)...);
      states_.push_back(state);
      slot = {state.get(), serial_};
    }
    return *slot.state;
  }

 private:
  template <typename State>
  struct Slot {
    State* state;
    uint64_t owner;
  };

  ThreadRecorder();
  [[gnu::cold]] static void Start();
  [[gnu::cold]] static void GiveUp() noexcept;
  [[gnu::cold]] bool OpenActivities();

  [[gnu::tls_model("initial-exec")]] static inline thread_local constinit ThreadRecorder* own_ =
      nullptr;
  [[gnu::tls_model("initial-exec")]] static inline thread_local constinit bool is_busy_ = false;
  template <typename State>
  [[gnu::tls_model("initial-exec")]] static inline thread_local constinit Slot<State> slot_{};

  const uint32_t generation_ = process::generation;
  const uint32_t id_;
  const uint64_t serial_;  // Unique in the process and its forked children.
  bool has_no_trace_ = false;
  std::optional<OverheadMeter> meter_;  // Of the activities.
  std::optional<ActivityRecorder> activities_;
  std::unique_ptr<CallRecorder> calls_;
  std::vector<std::shared_ptr<void>> states_;
};

// The calling thread's State.
template <typename State>
State& PerThread() {
  return ThreadRecorder::Own().Get<State>();
}

}  // namespace libprof
