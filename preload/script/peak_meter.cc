// The peak of resident memory in each open `libprof.region`. It is part of libprof.so, and is also
// a library by itself, for scripts that run without the preload.
//
// The kernel keeps one high-water mark for a process, and resetting it would change what the
// program's own getrusage returns. So the mark gives the peak only where it has risen. Lower peaks
// are found by a thread that reads the resident size, and which needs no GIL for that.
//
// Threads: any may call.

#include <sys/resource.h>

#include <chrono>
#include <map>
#include <utility>

#include "collector/guards.h"
#include "collector/kernel_file.h"
#include "collector/own_thread.h"
#include "collector/proc_stat.h"
#include "preload/python_fork.h"

namespace libprof::script {
namespace {

using std::chrono::steady_clock;
using namespace std::chrono_literals;

// Memory changes little in this time, so a tight loop of regions shares one reading.
constexpr auto kFreshFor = 100us;
// The thread reads at the fastest pace while memory changes, and slows down while it does not.
constexpr auto kFastestPace = 1ms;
constexpr auto kSlowestPace = 8ms;
constexpr auto kIdleFor = 1s;  // It ends after so long with no region.

// As merge/python/libprof/_native.py has it.
struct RegionBytes {
  uint64_t begin = 0;
  uint64_t peak = 0;
  uint64_t end = 0;
};

std::mutex meter_mutex;

// Under that mutex.
class PeakMeter {
 public:
  // Null without memory. A forked child starts afresh, and no region is open in it.
  static PeakMeter* Own() noexcept {
    if (own_ == nullptr) own_ = new (std::nothrow) PeakMeter;
    return own_;
  }

  // Before the mutex is first taken.
  static bool WatchForks() noexcept {
    static const int error =
        pthread_atfork([] { meter_mutex.lock(); }, [] { meter_mutex.unlock(); },
                       [] {
                         delete std::exchange(own_, nullptr);
                         meter_mutex.unlock();
                       });
    return error == 0 && PrepareOwnThreads();
  }

  uint64_t Begin() {
    Read();
    if (resident_ == 0 || (!has_thread_ && !StartThread())) return 0;
    open_.emplace(++last_id_, RegionBytes{resident_, resident_});
    return last_id_;
  }

  RegionBytes End(uint64_t id) noexcept {
    Read();
    const auto region = open_.extract(id);
    if (!region || resident_ == 0) return {};
    region.mapped().end = resident_;
    return region.mapped();
  }

 private:
  bool StartThread() {
    const std::optional<pthread_t> thread = StartOwnThread("libprof-peaks", [this] { Watch(); });
    if (thread) pthread_detach(*thread);
    return has_thread_ = thread.has_value();
  }

  void Watch() {
    for (auto pace = kFastestPace;;) {
      SleepOwnThread(pace);
      const std::lock_guard lock(meter_mutex);
      if (open_.empty() && steady_clock::now() - read_at_ > kIdleFor) {
        has_thread_ = false;
        return;
      }
      const uint64_t before = resident_;
      if (!open_.empty()) Read();
      pace = resident_ != before ? kFastestPace : std::min(2 * pace, kSlowestPace);
    }
  }

  void Read() noexcept {
    const steady_clock::time_point now = steady_clock::now();
    if (now - read_at_ < kFreshFor) return;
    read_at_ = now;
    const IoGuard io_guard;
    resident_ = ParseProcStatm(statm_.Read(buffer_)).value_or(ProcStatm()).resident;
    // A thread has the process's mark, and asking for it visits no other thread.
    rusage usage{};
    getrusage(RUSAGE_THREAD, &usage);
    const uint64_t mark = usage.ru_maxrss * kKib;
    const uint64_t highest = std::max(resident_, mark > mark_ ? mark : 0);
    mark_ = std::max(mark_, mark);
    for (auto& [id, bytes] : open_) bytes.peak = std::max(bytes.peak, highest);
  }

  static inline PeakMeter* own_ = nullptr;
  static inline uint64_t last_id_ = 0;

  std::map<uint64_t, RegionBytes> open_;
  KernelFile statm_{"/proc/self/statm"};
  KernelFile::Buffer buffer_{};
  steady_clock::time_point read_at_;
  uint64_t resident_ = 0;  // 0 if it cannot be read.
  uint64_t mark_ = 0;
  bool has_thread_ = false;
};

}  // namespace

// Returns an id, or 0 if it cannot measure.
extern "C" [[gnu::visibility("default")]] uint64_t LibprofBeginPeak() noexcept {
  const ErrnoGuard errno_guard;
  static const bool is_ready = (HideOwnThreadsFromPython(), PeakMeter::WatchForks());
  if (!is_ready) return 0;
  const std::lock_guard lock(meter_mutex);
  try {
    PeakMeter* meter = PeakMeter::Own();
    return meter != nullptr ? meter->Begin() : 0;
  } catch (const std::bad_alloc&) {
    return 0;
  }
}

// For an id that is not 0. All is 0 for one that began before a fork.
extern "C" [[gnu::visibility("default")]] void LibprofEndPeak(uint64_t id,
                                                              RegionBytes* bytes) noexcept {
  const ErrnoGuard errno_guard;
  const std::lock_guard lock(meter_mutex);
  if (PeakMeter* meter = PeakMeter::Own()) *bytes = meter->End(id);
}

}  // namespace libprof::script
