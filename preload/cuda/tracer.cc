#include "preload/cuda/tracer.h"

#include <pthread.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <condition_variable>

#include "collector/clock.h"
#include "collector/guards.h"
#include "collector/log.h"
#include "collector/own_thread.h"
#include "preload/cuda/allocation_calls.h"
#include "preload/cuda/buffer_queue.h"
#include "preload/cuda/driver.h"
#include "preload/cuda/frameworks.h"
#include "preload/cuda/gpu_monitor.h"
#include "preload/cuda/record_translator.h"
#include "preload/process.h"
#include "proto/settings.h"

namespace libprof::cuda {
namespace {

// A buffer comes only if all its work is done. A round period could keep pace with the program's
// steps, and find a kernel running every time.
constexpr std::chrono::milliseconds kFlushPeriod{241};
// Where a framework may be loaded: less than it takes to start a profile and end it.
constexpr std::chrono::milliseconds kWatchPeriod{25};
// CUPTI can block, as when the program exits from inside a CUDA call.
constexpr std::chrono::seconds kPatience{5};

// Each does all that those before it do.
enum class Job : uint8_t { kNone, kFlushCompleted, kFlushAll, kEnd, kStepAside };

// Once it has started, all its calls of CUPTI are made on its own thread, but for those in CUPTI's
// callbacks. So the program never waits for CUPTI without a limit. It is never destroyed.
class Tracer {
 public:
  Tracer(TraceFile& file, const Cupti& cupti)
      : cupti_(cupti),
        recorder_(file, ActivityRecorder::Source::kBatches),
        status_{.cupti_version = cupti.version},
        translator_(cupti_, recorder_, status_) {}

  // Throws Unavailable, and has then left CUPTI as it was.
  void Start();

  // Has the thread do `job`, and waits.
  static void Ask(Job job) noexcept;

 private:
  static Tracer* Current() noexcept;
  static void OnCall(void* context, abi::Domain domain, uint32_t id, const void* data);
  static void OnRequest(uint8_t** buffer, size_t* bytes, size_t* max_records);
  static void OnComplete(void* context, uint32_t stream, uint8_t* buffer, size_t bytes,
                         size_t valid_bytes);

  void Subscribe();
  void Unsubscribe();
  void Enable();
  void Disable();
  void StartThread();
  void Serve() noexcept;
  void Do(Job job);
  void Drain();
  void WriteStatus();
  void GiveWay();
  void NoteGap(uint64_t since_ns, const char* reason);
  bool Watch();

  static inline std::atomic<Tracer*> instance_ = nullptr;

  const pid_t pid_ = getpid();
  const Cupti cupti_;
  BufferQueue queue_;
  std::atomic<uint64_t> refused_records_ = 0;

  // Start's, and then the thread's.
  ActivityRecorder recorder_;
  GpuStatus status_;
  RecordTranslator translator_;
  Cupti::Subscriber subscriber_ = nullptr;
  std::vector<abi::Kind> kinds_;
  uint64_t flushed_ns_ = Clock::MonotonicNs();
  bool displaced_ = false;

  std::mutex mutex_;  // Guards all below.
  std::condition_variable changed_;
  std::optional<pthread_t> thread_;
  bool has_buffers_ = false;
  Job job_ = Job::kNone;
  uint64_t asked_ = 0;
  uint64_t done_ = 0;
  bool stopped_ = false;
};

// By the pid: a child may have been made without the handlers of pthread_atfork.
Tracer* Tracer::Current() noexcept {
  Tracer* tracer = instance_;
  return tracer != nullptr && tracer->pid_ == getpid() ? tracer : nullptr;
}

void Tracer::OnCall(void* /*context*/, abi::Domain domain, uint32_t id, const void* data) {
  Tracer* tracer = Current();
  if (tracer == nullptr) return;
  const auto& call = *static_cast<const abi::CallbackData*>(data);
  for (const abi::Allocator& allocator : abi::kAllocators) {
    if (allocator.domain == domain && allocator.id == id) return OnAllocationCall(allocator, call);
  }
  // A context takes the records of its work with it.
  if (call.site == abi::kApiEnter) tracer->cupti_.flush(0);
}

void Tracer::OnRequest(uint8_t** buffer, size_t* bytes, size_t* max_records) {
  const ErrnoGuard errno_guard;
  Tracer* tracer = Current();
  *buffer = tracer != nullptr ? tracer->queue_.Lend(Clock::MonotonicNs())
                              : static_cast<uint8_t*>(std::malloc(BufferQueue::kBufferBytes));
  *bytes = *buffer != nullptr ? BufferQueue::kBufferBytes : 0;
  *max_records = 0;
}

void Tracer::OnComplete(void* /*context*/, uint32_t /*stream*/, uint8_t* buffer, size_t /*bytes*/,
                        size_t valid_bytes) {
  const ErrnoGuard errno_guard;
  Tracer* tracer = Current();
  if (tracer == nullptr) return;
  if (tracer->queue_.Return({buffer, valid_bytes}) == BufferQueue::Fate::kRefused) {
    uint64_t records = 0;
    abi::Kind* record = nullptr;
    while (tracer->cupti_.next_record(buffer, valid_bytes, &record) == abi::kSuccess) ++records;
    tracer->refused_records_ += records;
    tracer->queue_.Recycle(buffer);
  }
  const std::lock_guard lock(tracer->mutex_);
  tracer->has_buffers_ = true;
  tracer->changed_.notify_all();
}

// First of all, since its failure is the only sign that another tool has CUPTI.
void Tracer::Subscribe() {
  const int result = cupti_.subscribe(&subscriber_, OnCall, nullptr);
  if (result == abi::kMultipleSubscribers) {
    throw Unavailable(
        "another profiler has CUPTI, such as Nsight or that of PyTorch or JAX. Run without it, or "
        "set LIBPROF_CUPTI=off");
  }
  if (result != abi::kSuccess) {
    throw Unavailable("CUPTI would not start (" + cupti_.Explain(result) + "). See `prof doctor`");
  }
  const auto enable = [this](const abi::Callback& callback) {
    cupti_.enable_callback(1, subscriber_, callback.domain, callback.id);
  };
  std::ranges::for_each(abi::kContextEnders, enable);
  std::ranges::for_each(abi::kAllocators, enable);
}

void Tracer::Unsubscribe() {
  if (subscriber_ != nullptr) cupti_.unsubscribe(std::exchange(subscriber_, nullptr));
}

void Tracer::Enable() {
  using enum abi::Kind;
  std::vector wanted{kConcurrentKernel, kCopy,   kPeerCopy, kSet,        kRuntime,
                     kDriver,           kMemory, kOverhead, kMemoryPool, kSynchronisation};
  if (kGraphsSetting.Read() == "whole") wanted.push_back(kGraph);
  kinds_.reserve(wanted.size());
  cupti_.set_thread_id_type(abi::kSystemThreadIds);
  const int registered = cupti_.register_callbacks(OnRequest, OnComplete);
  for (const abi::Kind kind : wanted) {
    const int result = registered != abi::kSuccess ? registered : cupti_.enable(kind);
    if (result == abi::kSuccess) {
      kinds_.push_back(kind);
    } else if (kind == kConcurrentKernel) {
      throw Unavailable("CUPTI would not trace kernels (" + cupti_.Explain(result) +
                        "). See `prof doctor`");
    } else {
      status_.gap_reason = "CUPTI would not give records of kind " +
                           std::to_string(static_cast<uint32_t>(kind)) + " (" +
                           cupti_.Explain(result) + ")";
    }
  }
}

void Tracer::Disable() {
  for (const abi::Kind kind : std::exchange(kinds_, {})) cupti_.disable(kind);
}

void Tracer::StartThread() {
  const auto serve = [](void* tracer) -> void* {
    static_cast<Tracer*>(tracer)->Serve();
    return nullptr;
  };
  const std::lock_guard lock(mutex_);
  thread_ = StartOwnThread("libprof-cuda", serve, this);
  if (!thread_) throw Unavailable("no thread could be started. Check `ulimit -u`");
}

void Tracer::Start() {
  Subscribe();
  try {
    instance_ = this;
    Enable();
    if (MayLoadFrameworks()) Unsubscribe();
    Watch();
    WriteStatus();
    StartThread();
  } catch (...) {
    Disable();
    Unsubscribe();
    throw;
  }
  // Now, so that it runs before the handlers that CUDA and CUPTI have added.
  std::ignore = std::atexit([] { Ask(Job::kEnd); });
}

// Records can be had without the subscriber's slot, which a framework's profiler will ask for.
// Returns false if one that was loaded since the last look has it already.
bool Tracer::Watch() {
  if (!WatchFrameworks(cupti_, []() noexcept { Ask(Job::kStepAside); })) return true;
  if (subscriber_ == nullptr) {
    Cupti::Subscriber probe = nullptr;
    const int result = cupti_.subscribe(&probe, OnCall, nullptr);
    if (result != abi::kSuccess) return result != abi::kMultipleSubscribers;
    subscriber_ = probe;
  }
  Unsubscribe();
  return true;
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
  translator_.IgnoreThread(static_cast<uint32_t>(syscall(SYS_gettid)));
  auto due = std::chrono::steady_clock::now() + kFlushPeriod;
  const auto period = MayLoadFrameworks() ? kWatchPeriod : kFlushPeriod;
  std::unique_lock lock(mutex_);
  while (!stopped_) {
    changed_.wait_until(lock, std::min(due, std::chrono::steady_clock::now() + period),
                        [this] { return has_buffers_ || job_ != Job::kNone; });
    if (const auto now = std::chrono::steady_clock::now(); now >= due) {
      job_ = std::max(job_, Job::kFlushCompleted);
      due = now + kFlushPeriod;
    }
    const Job job = std::exchange(job_, Job::kNone);
    const uint64_t ticket = asked_;
    has_buffers_ = false;
    lock.unlock();
    try {
      Do(job);
    } catch (const std::exception&) {
      log::WarnOnce("out of memory; part of the GPU's trace is lost");
    }
    lock.lock();
    stopped_ = job >= Job::kEnd || displaced_;
    done_ = stopped_ ? ~uint64_t{0} : ticket;
    changed_.notify_all();
  }
}

void Tracer::Drain() {
  while (const std::optional<BufferQueue::Full> full = queue_.Take()) {
    translator_.Translate(full->buffer, full->valid_bytes);
    queue_.Recycle(full->buffer);
  }
}

void Tracer::WriteStatus() {
  MonitorGpus(status_.devices);
  status_.pool_owner = PoolOwner();
  recorder_.SetStatus(status_);
  recorder_.Flush();
}

void Tracer::NoteGap(uint64_t since_ns, const char* reason) {
  status_.gap_monotonic_ns = since_ns;
  status_.gap_reason = reason;
}

// CUPTI is another's by now, so a flush or a change of ours would spoil its profile.
void Tracer::GiveWay() {
  displaced_ = true;
  NoteGap(flushed_ns_, "the program started a profiler of its own, which took CUPTI");
  status_.ended = true;
  WriteStatus();
}

void Tracer::Do(Job job) {
  Drain();
  // Not for a job that a thread may be waiting for with the loader's lock, as at the exit.
  if (job <= Job::kFlushCompleted && !Watch()) return GiveWay();
  if (job == Job::kNone) return;
  const uint64_t now_ns = flushed_ns_ = Clock::MonotonicNs();
  if (job >= Job::kEnd) Disable();
  // Only a forced flush is sure to deliver, but it gives up on the work that is still running.
  cupti_.flush(job == Job::kFlushCompleted ? 0 : abi::kFlushForced);
  Drain();
  size_t dropped = 0;
  if (cupti_.dropped_records(nullptr, 0, &dropped) == abi::kSuccess) status_.dropped += dropped;
  status_.dropped += refused_records_.exchange(0);

  if (job == Job::kStepAside) {
    Unsubscribe();
    NoteGap(now_ns, "the program started a profiler of its own, which CUPTI was left to");
  } else if (const std::optional<uint64_t> lent_ns = queue_.OldestLoan();
             job == Job::kEnd && lent_ns && *lent_ns < now_ns) {
    NoteGap(*lent_ns, "CUPTI kept some records, or gave them to another profiler");
  }
  status_.ended = job >= Job::kFlushAll;
  WriteStatus();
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
