#include "collector/watcher.h"

#include <linux/futex.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <utility>

#include "collector/clock.h"
#include "collector/log.h"
#include "collector/own_thread.h"
#include "collector/stoppable_thread.h"
#include "collector/thread_id.h"

namespace libprof {
namespace {

constexpr uint64_t kUsagePeriodNs = 500'000'000;

// Makes the kernel set FUTEX_OWNER_DIED in a word when this thread ends, which also happens when
// the process is killed. It replaces glibc's robust list for this thread. glibc needs that list
// only for robust mutexes, and this thread locks none.
class RobustFutex {
 public:
  RobustFutex() {
    head_.list.next = &entry_;
    entry_.next = &head_.list;
  }
  RobustFutex(const RobustFutex&) = delete;
  RobustFutex& operator=(const RobustFutex&) = delete;
  ~RobustFutex() { Attach(nullptr); }

  void Attach(uint32_t* word) {
    if (word == word_) return;
    if (word_ != nullptr) __atomic_store_n(word_, 0, __ATOMIC_RELAXED);
    word_ = word;
    head_.futex_offset = static_cast<intptr_t>(reinterpret_cast<uintptr_t>(word) -
                                               reinterpret_cast<uintptr_t>(&entry_));
    if (syscall(SYS_set_robust_list, word != nullptr ? &head_ : nullptr, sizeof head_) != 0) return;
    if (word != nullptr) {
      __atomic_store_n(word, static_cast<uint32_t>(CurrentThreadId()), __ATOMIC_RELAXED);
    }
  }

 private:
  robust_list_head head_{};
  robust_list entry_{};
  uint32_t* word_ = nullptr;
};

// Of the program's threads: all but this one.
struct ThreadsUsage {
  uint64_t at_ns = 0;
  uint64_t cpu_ns = 0;
  uint64_t sleeps = 0;

  static ThreadsUsage Read() {
    const auto of = [](int who) {
      rusage usage{};
      getrusage(who, &usage);
      return ThreadsUsage{0, CpuNs(usage), static_cast<uint64_t>(usage.ru_nvcsw)};
    };
    const ThreadsUsage own = of(RUSAGE_THREAD);
    const ThreadsUsage all = of(RUSAGE_SELF);
    return {Clock::MonotonicNs(), all.cpu_ns - std::min(own.cpu_ns, all.cpu_ns),
            all.sleeps - std::min(own.sleeps, all.sleeps)};
  }

  Load Since(const ThreadsUsage& before) const {
    const auto rate = [&](uint64_t now, uint64_t then) {
      return static_cast<uint64_t>(static_cast<double>(now - std::min(then, now)) * 1e9 /
                                   static_cast<double>(at_ns - before.at_ns));
    };
    return {rate(cpu_ns, before.cpu_ns), rate(sleeps, before.sleeps)};
  }
};

constinit StoppableThread watcher_thread;

struct Watcher {
  TraceFile& file;
  void (*on_beat)();
  Monitor* monitor;
  void (*on_window)();

  void Run() const {
    RobustFutex owner;
    ThreadsUsage usage = ThreadsUsage::Read();
    Load load{.cpu_ns_per_s = kNsPerSecond};  // Busy, until it is known.
    uint64_t flush_ns = 0;
    uint64_t disk_ns = 0;
    do {
      const uint64_t now_ns = Clock::MonotonicNs();
      while (file.window().NextEdgeNs() <= now_ns) {
        file.window().Advance(Clock::Now());
        on_window();
      }
      if (now_ns >= usage.at_ns + kUsagePeriodNs) {
        const ThreadsUsage before = std::exchange(usage, ThreadsUsage::Read());
        load = usage.Since(before);
      }
      on_beat();
      owner.Attach(file.Beat(load));
      // A server is asked only as often as it is written to.
      if (now_ns >= flush_ns || (now_ns >= disk_ns && !file.on_network())) {
        if (!file.EnforceDiskBudget() && monitor != nullptr) monitor->Abandon();
        disk_ns = now_ns + Heartbeat::kPeriodNs / 2;
      }
      if (now_ns >= flush_ns) {
        file.Flush();
        if (monitor != nullptr) monitor->Flush();
        flush_ns = Clock::MonotonicNs() + file.flush_ns();
      }
      uint64_t wake_ns = std::min(now_ns + Heartbeat::kPeriodNs, file.window().NextEdgeNs());
      if (monitor != nullptr) wake_ns = std::min(wake_ns, monitor->Poll(now_ns));
      watcher_thread.SleepFor(wake_ns - now_ns);
    } while (!watcher_thread.must_stop() && !IsLastThread());
  }
};

}  // namespace

void StartWatcher(TraceFile& file, Monitor* monitor, void (*on_beat)(), void (*on_window)()) {
  const Watcher watcher{file, on_beat, monitor, on_window};
  if (watcher_thread.Start(kWatcherName, [watcher] { watcher.Run(); })) return;
  // Nothing would open the window later, and tracing all of the run is better than tracing none.
  if (!file.window().IsOpen()) file.window().Advance(0);
  log::WarnOnceInJob(
      "no thread could be started, so LIBPROF_START, LIBPROF_STOP, LIBPROF_SAMPLE and "
      "LIBPROF_MONITOR are ignored and `prof status` cannot tell how long a rank has waited. Check "
      "`ulimit -u`.");
}

void StopWatcher() noexcept { watcher_thread.Stop(); }

}  // namespace libprof
