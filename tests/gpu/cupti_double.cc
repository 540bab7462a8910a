// Stands in for libcupti. What works with no GPU, above all the walk through a buffer, is left to
// the real library at REAL_CUPTI. As in CUDA 13, each thread fills a buffer of its own.
//
// Faults, for GPU_DOUBLE:
//   slot_taken    another tool is the subscriber
//   no_rights     no kind can be enabled
//   future        it is of a CUDA that we do not know
//   lazy          only a forced flush delivers anything
//   stuck         a flush never returns
//   lossy         it drops every fourth kernel, and says so
//   bad_times     three of every five kernels have no time, a backward one or a far one
//   late_kernels  the GPU's times are 1 ms late

#include <dlfcn.h>
#include <unistd.h>

#include <atomic>
#include <list>
#include <mutex>
#include <set>
#include <utility>
#include <vector>

#include "tests/gpu/cupti_records.h"

namespace gpu_double {
namespace {

struct Buffer {
  uint8_t* memory = nullptr;
  size_t size = 0;
  size_t used = 0;
  uint32_t thread = 0;  // 0 once it is full.
  uint64_t complete_at = 0;
  std::vector<std::pair<size_t, Record>> running;  // Work that had not ended, and where it is.
};

struct State {
  const pid_t pid = getpid();
  const bool lossy = HasFault("lossy");
  const bool bad_times = HasFault("bad_times");
  const bool late = HasFault("late_kernels");
  std::atomic<uint64_t> kinds = 0;
  std::atomic<size_t> dropped = 0;
  std::atomic<CUpti_BuffersCallbackRequestFunc> request = nullptr;
  std::atomic<CUpti_BuffersCallbackCompleteFunc> complete = nullptr;

  std::mutex mutex;  // Guards all below.
  CUpti_CallbackFunc subscriber = nullptr;
  std::set<std::pair<CUpti_CallbackDomain, CUpti_CallbackId>> callbacks;
  std::list<Buffer> buffers;
  uint64_t kernels = 0;
  bool has_clock = false;
  bool system_thread_ids = false;
};

State& state = *new State;
std::atomic<bool> exiting = false;

template <typename Function>
Function* Real(const char* name) {
  // The address sanitizer refuses RTLD_DEEPBIND.
  static void* const library = dlopen(
      REAL_CUPTI, RTLD_LAZY | (dlsym(RTLD_DEFAULT, "__asan_init") == nullptr ? RTLD_DEEPBIND : 0));
  if (library == nullptr) Crash(dlerror());
  return reinterpret_cast<Function*>(dlsym(library, name));
}

bool IsEnabled(CUpti_ActivityKind kind) { return (state.kinds >> kind & 1) != 0; }

void Deliver(bool forced, bool only_full) {
  std::list<Buffer> ready;
  const uint64_t now = Now();
  {
    const std::lock_guard lock(state.mutex);
    for (auto at = state.buffers.begin(); at != state.buffers.end();) {
      const auto buffer = at++;
      if (forced || (buffer->complete_at <= now && (!only_full || buffer->thread == 0))) {
        ready.splice(ready.end(), state.buffers, buffer);
      }
    }
  }
  for (Buffer& buffer : ready) {
    for (auto& [offset, record] : buffer.running) {
      if (record.end <= now) continue;
      record.begin = record.end = 0;
      Put(buffer.memory + offset, record);
    }
    state.complete.load()(nullptr, 0, buffer.memory, buffer.size, buffer.used);
  }
}

Buffer& OpenBuffer(uint32_t thread) {
  for (Buffer& buffer : state.buffers) {
    if (buffer.thread == thread) return buffer;
  }
  Buffer added{.thread = thread};
  size_t max_records = 0;
  state.request.load()(&added.memory, &added.size, &max_records);
  if (added.memory == nullptr || added.size < kMaxRecordBytes) Crash("a buffer was declined");
  if (reinterpret_cast<uintptr_t>(added.memory) % 8 != 0) Crash("a buffer is not aligned");
  for (const Buffer& buffer : state.buffers) {
    if (buffer.memory == added.memory) Crash("one buffer was given out twice");
  }
  return state.buffers.emplace_back(added);
}

// False if it is dropped.
bool Spoil(Record& kernel) {
  const uint64_t number = ++state.kernels;
  if (state.late) {
    kernel.begin += 1'000'000;
    kernel.end += 1'000'000;
  }
  if (state.bad_times && number % 5 == 1) kernel.begin = kernel.end = 0;
  if (state.bad_times && number % 5 == 2) std::swap(kernel.begin, kernel.end);
  if (state.bad_times && number % 5 == 3) kernel.end += uint64_t{1} << 50;
  return !state.lossy || number % 4 != 0;
}

void OnRecord(const Record& given) {
  static thread_local const uint32_t thread = ThisThread();
  if (!IsEnabled(given.kind)) return;
  Record record = given;
  std::unique_lock lock(state.mutex);
  if (!state.system_thread_ids) record.thread = static_cast<uint32_t>(pthread_self());
  const bool kernel = record.kind == CUPTI_ACTIVITY_KIND_CONCURRENT_KERNEL;
  if (kernel && !Spoil(record)) {
    ++state.dropped;
    return;
  }
  Buffer& buffer = OpenBuffer(thread);
  buffer.complete_at = std::max(buffer.complete_at, given.end);
  if (kernel && given.end - given.begin > 100'000'000)
    buffer.running.emplace_back(buffer.used, given);
  buffer.used += Put(buffer.memory + buffer.used, record);
  if (buffer.size - buffer.used >= kMaxRecordBytes) return;
  buffer.thread = 0;
  lock.unlock();
  Deliver(false, true);
}

void OnCall(CUpti_CallbackDomain domain, CUpti_CallbackId id, const CUpti_CallbackData& data) {
  std::unique_lock lock(state.mutex);
  const CUpti_CallbackFunc subscriber =
      state.callbacks.contains({domain, id}) ? state.subscriber : nullptr;
  lock.unlock();
  if (subscriber != nullptr) subscriber(nullptr, domain, id, &data);
}

void OnReset() {
  const std::lock_guard lock(state.mutex);
  for (Buffer& buffer : state.buffers) buffer.used = 0;
}

constexpr Listener kListener{OnCall, OnRecord, OnReset, IsEnabled};

[[gnu::constructor]] void Load() {
  Listen(&kListener);
  on_exit([](int /*status*/, void* /*unused*/) { exiting = true; }, nullptr);
}

// That handler runs first only if we were loaded after the program had started.
[[gnu::destructor]] void Unload() {
  if (!exiting && HasFault("watch_unload")) Crash("CUPTI was unloaded");
}

}  // namespace
}  // namespace gpu_double

using namespace gpu_double;

// NOLINTBEGIN(readability-inconsistent-declaration-parameter-name)

CUptiResult cuptiActivityGetNextRecord(uint8_t* buffer, size_t valid, CUpti_Activity** record) {
  static auto* const real = Real<decltype(cuptiActivityGetNextRecord)>(__func__);
  return real(buffer, valid, record);
}

CUptiResult cuptiGetCallbackName(CUpti_CallbackDomain domain, uint32_t id, const char** name) {
  return Real<decltype(cuptiGetCallbackName)>(__func__)(domain, id, name);
}

CUptiResult cuptiGetResultString(CUptiResult result, const char** text) {
  return Real<decltype(cuptiGetResultString)>(__func__)(result, text);
}

CUptiResult cuptiGetVersion(uint32_t* version) {
  *version = HasFault("future") ? 140000 : CUPTI_API_VERSION;
  return CUPTI_SUCCESS;
}

CUptiResult cuptiGetTimestamp(uint64_t* time) {
  *time = Now();
  return CUPTI_SUCCESS;
}

CUptiResult cuptiFinalize() { Crash("cuptiFinalize races with other threads"); }

CUptiResult cuptiSubscribe(CUpti_SubscriberHandle* handle, CUpti_CallbackFunc callback,
                           void* /*data*/) {
  const std::lock_guard lock(state.mutex);
  if (state.subscriber != nullptr || HasFault("slot_taken")) {
    return CUPTI_ERROR_MULTIPLE_SUBSCRIBERS_NOT_SUPPORTED;
  }
  state.subscriber = callback;
  *handle = reinterpret_cast<CUpti_SubscriberHandle>(callback);
  return CUPTI_SUCCESS;
}

CUptiResult cuptiUnsubscribe(CUpti_SubscriberHandle handle) {
  const std::lock_guard lock(state.mutex);
  if (handle != reinterpret_cast<CUpti_SubscriberHandle>(state.subscriber))
    Crash("not the subscriber");
  state.subscriber = nullptr;
  state.callbacks.clear();
  return CUPTI_SUCCESS;
}

CUptiResult cuptiEnableCallback(uint32_t /*on*/, CUpti_SubscriberHandle /*handle*/,
                                CUpti_CallbackDomain domain, CUpti_CallbackId id) {
  const std::lock_guard lock(state.mutex);
  state.callbacks.emplace(domain, id);
  return CUPTI_SUCCESS;
}

CUptiResult cuptiSetThreadIdType(CUpti_ActivityThreadIdType type) {
  const std::lock_guard lock(state.mutex);
  state.system_thread_ids = type == CUPTI_ACTIVITY_THREAD_ID_TYPE_SYSTEM;
  return CUPTI_SUCCESS;
}

CUptiResult cuptiActivityRegisterTimestampCallback(CUpti_TimestampCallbackFunc /*clock*/) {
  const std::lock_guard lock(state.mutex);
  if (std::exchange(state.has_clock, true) || state.kinds != 0)
    Crash("the clock was changed in use");
  return CUPTI_SUCCESS;
}

CUptiResult cuptiActivityRegisterCallbacks(CUpti_BuffersCallbackRequestFunc request,
                                           CUpti_BuffersCallbackCompleteFunc complete) {
  if (HasFault("slot_taken")) Crash("another tool's buffers were taken");
  state.request = request;
  state.complete = complete;
  return CUPTI_SUCCESS;
}

CUptiResult cuptiActivityEnable(CUpti_ActivityKind kind) {
  if (kind == CUPTI_ACTIVITY_KIND_KERNEL) Crash("this kind makes kernels run one at a time");
  if (HasFault("no_rights")) return CUPTI_ERROR_INSUFFICIENT_PRIVILEGES;
  state.kinds |= uint64_t{1} << kind;
  return CUPTI_SUCCESS;
}

CUptiResult cuptiActivityDisable(CUpti_ActivityKind kind) {
  state.kinds &= ~(uint64_t{1} << kind);
  return CUPTI_SUCCESS;
}

CUptiResult cuptiActivityFlushAll(uint32_t flags) {
  if (getpid() != state.pid) Crash("a flush in a forked child hangs");
  while (HasFault("stuck")) pause();
  const bool forced = (flags & CUPTI_ACTIVITY_FLAG_FLUSH_FORCED) != 0;
  if (forced || !HasFault("lazy")) Deliver(forced, false);
  return CUPTI_SUCCESS;
}

CUptiResult cuptiActivityGetNumDroppedRecords(CUcontext /*context*/, uint32_t /*stream*/,
                                              size_t* dropped) {
  *dropped = state.dropped.exchange(0);
  return CUPTI_SUCCESS;
}

// NOLINTEND(readability-inconsistent-declaration-parameter-name)
