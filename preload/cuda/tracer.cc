// Traces CUDA through CUPTI, from when the driver calls InitializeInjection. A thread of ours
// collects the records several times a second.

#include <pthread.h>
#include <unistd.h>

#include <condition_variable>

#include "collector/clock.h"
#include "collector/fork_gate.h"
#include "collector/guards.h"
#include "collector/log.h"
#include "collector/own_thread.h"
#include "collector/thread_id.h"
#include "preload/cuda/driver.h"
#include "preload/cuda/gpu_monitor.h"
#include "preload/cuda/pauses.h"
#include "preload/cuda/session.h"
#include "preload/gpu.h"
#include "preload/process.h"
#include "proto/cupti_search.h"
#include "proto/settings.h"

namespace libprof::cuda {
namespace {

using Job = Session::Job;

// A round period could keep pace with the program's steps, and meet the same moment every time.
constexpr uint64_t kFlushPeriodNs = 241'000'000;
// CUPTI can block, as when the program exits from inside a CUDA call.
constexpr std::chrono::seconds kPatience{5};

// Runs the session on a thread of its own. So the program never waits for CUPTI without a limit,
// but in CUPTI's callbacks. It is never destroyed.
class Tracer {
 public:
  Tracer(TraceFile& file, const Cupti& cupti)
      : cupti_(cupti),
        session_(file, cupti_, queue_,
                 {OnRequest, OnComplete, []() noexcept { Ask(Job::kLook); }}) {}

  // Throws Unavailable, and has then left CUPTI as it was.
  void Start();

  // Has the thread do `job`, and waits.
  static void Ask(Job job) noexcept;

 private:
  static Tracer* Current() noexcept;
  static void OnRequest(uint8_t** buffer, size_t* bytes, size_t* max_records);
  static void OnComplete(void* context, uint32_t stream, uint8_t* buffer, size_t bytes,
                         size_t valid_bytes);

  void StartThread();
  void Serve() noexcept;

  static inline std::atomic<Tracer*> instance_ = nullptr;

  const pid_t pid_ = getpid();
  const Cupti cupti_;
  BufferQueue queue_;
  Session session_;  // Start's, and then the thread's.

  std::mutex mutex_;  // Guards all below.
  std::condition_variable changed_;
  std::optional<pthread_t> thread_;
  bool has_buffers_ = false;
  Job job_ = Job::kLook;
  uint64_t asked_ = 0;
  uint64_t done_ = 0;
  bool stopped_ = false;
};

// By the pid: a child may have been made without the handlers of pthread_atfork.
Tracer* Tracer::Current() noexcept {
  Tracer* tracer = instance_;
  return tracer != nullptr && tracer->pid_ == getpid() ? tracer : nullptr;
}

void Tracer::OnRequest(uint8_t** buffer, size_t* bytes, size_t* max_records) {
  [[gnu::tls_model("initial-exec")]] static thread_local constinit BufferQueue::Pace pace;
  const ErrnoGuard errno_guard;
  const uint64_t now_ns = Clock::MonotonicNs();
  *bytes = pace.NextBytes(now_ns);
  *max_records = 0;
  if (Tracer* tracer = Current()) {
    const BufferQueue::Loan loan = tracer->queue_.Lend(*bytes, now_ns);
    *buffer = loan.buffer;
    *bytes = loan.bytes;
  } else {
    *buffer = static_cast<uint8_t*>(std::malloc(*bytes));
  }
}

void Tracer::OnComplete(void* /*context*/, uint32_t /*stream*/, uint8_t* buffer, size_t /*bytes*/,
                        size_t valid_bytes) {
  const ErrnoGuard errno_guard;
  Tracer* tracer = Current();
  if (tracer == nullptr) return;
  if (const std::optional<BufferQueue::Loan> refused = tracer->queue_.Return(buffer, valid_bytes)) {
    uint64_t records = 0;
    abi::Kind* record = nullptr;
    while (tracer->cupti_.next_record(buffer, valid_bytes, &record) == abi::kSuccess) ++records;
    tracer->queue_.CountRefusedRecords(records);
    tracer->queue_.Recycle(*refused);
  }
  const std::lock_guard lock(tracer->mutex_);
  tracer->has_buffers_ = true;
  tracer->changed_.notify_all();
}

void Tracer::StartThread() {
  const std::lock_guard lock(mutex_);
  thread_ = StartOwnThread("libprof-cuda", [this] { Serve(); });
  if (!thread_) throw Unavailable("no thread could be started. Check `ulimit -u`");
}

void Tracer::Start() {
  instance_ = this;
  try {
    session_.Start();
    StartThread();
  } catch (...) {
    session_.Leave();
    throw;
  }
  if (cupti_.version == kUnstableCupti)
    log::WarnInJob("cupti", std::string(kUnstableCuptiWords) + ".");
  // Now, so that it runs before the handlers that CUDA and CUPTI have added.
  std::ignore = std::atexit([] { Ask(Job::kEnd); });
}

void Tracer::Ask(Job job) noexcept {
  Tracer* tracer = Current();
  if (tracer == nullptr) return;
  const IoGuard io_guard;
  std::unique_lock lock(tracer->mutex_);
  if (tracer->stopped_) return;
  tracer->job_ = std::max(tracer->job_, job);
  const uint64_t ticket = ++tracer->asked_;
  if (!tracer->thread_ || pthread_equal(*tracer->thread_, pthread_self()) != 0) return;
  tracer->changed_.notify_all();
  tracer->changed_.wait_for(lock, kPatience, [&] { return tracer->done_ >= ticket; });
}

void Tracer::Serve() noexcept {
  session_.IgnoreThread(static_cast<uint32_t>(CurrentThreadId()));
  uint64_t flush_ns = Clock::MonotonicNs() + kFlushPeriodNs;
  std::unique_lock lock(mutex_);
  while (!stopped_) {
    const uint64_t wake_ns = std::min(flush_ns, session_.NextLookNs());
    const std::chrono::nanoseconds pause(static_cast<int64_t>(wake_ns - Clock::MonotonicNs()));
    {
      const fork_gate::Idle idle;
      changed_.wait_for(lock, pause, [this] { return has_buffers_ || asked_ != done_; });
      lock.unlock();
    }
    lock.lock();
    if (const uint64_t now_ns = Clock::MonotonicNs(); now_ns >= flush_ns) {
      job_ = std::max(job_, Job::kFlushCompleted);
      flush_ns = now_ns + kFlushPeriodNs;
    }
    const Job job = std::exchange(job_, Job::kLook);
    const uint64_t ticket = asked_;
    has_buffers_ = false;
    lock.unlock();
    try {
      session_.Do(job);
    } catch (const std::exception&) {
      log::WarnOnce("out of memory; part of the GPU's trace is lost");
    }
    lock.lock();
    stopped_ = job == Job::kEnd;
    done_ = stopped_ ? ~uint64_t{0} : ticket;
    changed_.notify_all();
  }
}

void Attach() {
  TraceFile* file = process::TraceOfActivities();
  if (file == nullptr) return;
  const std::optional<int> driver_major = BindDriver();
  StartGpuMonitor();
  std::string reason = "LIBPROF_CUPTI=off left CUPTI to the application";
  try {
    if (kCuptiSetting.Read() != "off") {
      if (!driver_major) throw Unavailable("the driver lacks functions of CUDA 12. Update it");
      return (new Tracer(*file, Cupti::Load(*driver_major)))->Start();
    }
  } catch (const Unavailable& error) {
    reason = error.what();
    log::WarnOnce("CUDA is not traced: " + reason + ". MPI, NCCL and NVTX still are.");
  }
  MonitorAllGpus();
  ActivityRecorder recorder(*file, ActivityRecorder::Source::kBatches);
  recorder.SetStatus({.unavailable = reason, .ended = true});
  recorder.Flush();
}

}  // namespace

void FlushCompleted() noexcept { Tracer::Ask(Job::kFlushCompleted); }
void FlushAll() noexcept { Tracer::Ask(Job::kFlushAll); }

void Pause(bool paused) noexcept {
  if (paused_by_mpi.exchange(paused) != paused) Tracer::Ask(Job::kLook);
}

void FollowWindow() noexcept { Tracer::Ask(Job::kLook); }

// The driver calls this as it starts, whether the runtime is linked statically or not.
extern "C" [[gnu::visibility("default")]] int InitializeInjection() {
  static std::atomic_flag attached;
  const IoGuard io_guard;
  try {
    if (!attached.test_and_set()) Attach();
  } catch (const std::exception&) {
    log::WarnOnce("CUDA is not traced: out of memory");
  }
  return 1;
}

}  // namespace libprof::cuda
