// A tool for OMPT, the interface of LLVM's, Intel's and Cray's runtimes. A runtime asks for its
// tool once, often before MPI starts, so the callbacks are there from then on and are idle until
// the process has a trace.

#include <dlfcn.h>

#include <cstdlib>
#include <utility>

#include "collector/clock.h"
#include "collector/guards.h"
#include "preload/modules.h"
#include "preload/openmp/team.h"
#include "proto/settings.h"

namespace libprof::openmp {

// These types and numbers are those of the OpenMP 5.0 specification.
union OmptData {
  uint64_t value;
  void* pointer;
};

struct OmptTool {
  int (*initialize)(void* (*look_up)(const char*), int device, OmptData* data);
  void (*finalize)(OmptData* data);
  OmptData data;
};

namespace {

constexpr int kScopeBegin = 1;
constexpr int kInitialTask = 1;
constexpr uint64_t kTaskIsWaiting = 1;

[[gnu::tls_model("initial-exec")]] thread_local constinit uint64_t lock_asked_ticks = 0;

void OnParallelBegin(OmptData* /*task*/, const void* /*frame*/, OmptData* region,
                     unsigned /*threads*/, int /*flags*/, const void* site) {
  const uintptr_t known = std::exchange(next_site, 0);
  region->pointer = BeginRegion(known != 0 ? known : reinterpret_cast<uintptr_t>(site));
}

void OnParallelEnd(OmptData* region, OmptData* /*task*/, int /*flags*/, const void* /*site*/) {
  if (region != nullptr && region->pointer != nullptr)
    EndRegion(*static_cast<Team*>(region->pointer));
}

void OnImplicitTask(int endpoint, OmptData* region, OmptData* task, unsigned /*threads*/,
                    unsigned /*index*/, int flags) {
  if ((flags & kInitialTask) != 0) return;
  if (endpoint != kScopeBegin) return Leave();
  if (task != nullptr) task->value = 0;
  Enter(region != nullptr ? static_cast<Team*>(region->pointer) : nullptr);
}

// The runtime tells a worker that its closing barrier has ended only when the next region wakes it.
// Entering that region then restarts the worker's clock, so the idle time is not counted as work.
void OnWait(int /*kind*/, int endpoint, OmptData* /*region*/, OmptData* task,
            const void* /*site*/) {
  if (task != nullptr) task->value = endpoint == kScopeBegin ? kTaskIsWaiting : 0;
  if (endpoint == kScopeBegin) return Pause();
  Resume();
}

void OnTaskSwitch(OmptData* /*prior*/, int /*status*/, OmptData* next) {
  if (next == nullptr) return;
  if (next->value == kTaskIsWaiting) return Pause();
  Resume();
}

// A test of a lock that fails has no second callback, so this cannot be a Pause.
void OnLockAsked(int /*kind*/, unsigned /*hint*/, unsigned /*implementation*/, uint64_t /*lock*/,
                 const void* /*site*/) {
  lock_asked_ticks = Clock::Now();
}

void OnLockTaken(int /*kind*/, uint64_t /*lock*/, const void* /*site*/) {
  Discount(lock_asked_ticks);
}

int Initialize(void* (*look_up)(const char*), int /*device*/, OmptData* /*data*/) {
  constexpr int kSometimes = 3;
  const auto set = reinterpret_cast<int (*)(int, void*)>(look_up("ompt_set_callback"));
  const auto takes = [&](int event, auto* callback) {
    return set(event, reinterpret_cast<void*>(callback)) >= kSometimes;
  };
  // Without one of these, waiting would pass for work.
  if (set == nullptr || !takes(3, OnParallelBegin) || !takes(4, OnParallelEnd) ||
      !takes(7, OnImplicitTask) || !takes(16, OnWait))
    return 0;
  takes(6, OnTaskSwitch);
  if (takes(26, OnLockAsked)) takes(27, OnLockTaken);
  return 1;
}

}  // namespace

// NOLINTNEXTLINE(readability-identifier-naming)
extern "C" [[gnu::visibility("default")]] OmptTool* ompt_start_tool(unsigned version,
                                                                    const char* runtime) noexcept {
  static constinit OmptTool tool{Initialize, [](OmptData* /*data*/) {}, {}};
  const ErrnoGuard errno_guard;
  // The next may be the runtime's own, which looks further on and has no tool itself.
  if (void* next = LookUp(RTLD_NEXT, "ompt_start_tool")) {
    if (OmptTool* other = reinterpret_cast<decltype(&ompt_start_tool)>(next)(version, runtime))
      return other;
  }
  // The runtime tries those libraries next, and last the thread sanitizer's tool.
  const auto is = [](const char* variable, auto test) {
    const char* value = std::getenv(variable);
    return value != nullptr && test(std::string_view(value));
  };
  const bool steps_aside =
      is("OMP_TOOL_LIBRARIES", [](std::string_view value) { return !value.empty(); }) ||
      is(kOpenMpSetting.variable, [](std::string_view value) { return value == "off"; }) ||
      LookUp(RTLD_DEFAULT, "__tsan_init") != nullptr;
  return steps_aside ? nullptr : &tool;
}

}  // namespace libprof::openmp
