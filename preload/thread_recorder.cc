#include "preload/thread_recorder.h"

#include <pthread.h>
#include <unistd.h>

#include "collector/log.h"
#include "collector/thread_id.h"

namespace libprof {
namespace {

std::atomic<TraceFile*> trace_of_activities = nullptr;
std::atomic<uint64_t> recorders = 0;

}  // namespace

ThreadRecorder::ThreadRecorder()
    : id_(static_cast<uint32_t>(CurrentThreadId())), serial_(++recorders) {}

ThreadRecorder::~ThreadRecorder() = default;

void ThreadRecorder::Start() {
  const IoGuard io_guard;
  static const pthread_key_t key = [] {
    // In a forked child the buffers are the parent's.
    const auto destroy = [](void* /*recorder*/) {
      const ThreadRecorder* recorder = std::exchange(own_, nullptr);
      if (recorder != nullptr && recorder->generation_ == process::generation) delete recorder;
    };
    pthread_key_t made = 0;
    if (pthread_key_create(&made, destroy) != 0) throw std::bad_alloc();
    return made;
  }();
  own_ = new ThreadRecorder;
  pthread_setspecific(key, own_);
}

bool ThreadRecorder::OpenActivities() {
  if (has_no_trace_) return false;
  const IoGuard io_guard;
  TraceFile* file = trace_of_activities = process::TraceOfActivities();
  has_no_trace_ = file == nullptr;
  if (has_no_trace_) return false;
  meter_.emplace(*file);
  activities_.emplace(*file, ActivityRecorder::Source::kThread);
  return true;
}

void ThreadRecorder::CountLoss() noexcept {
  if (TraceFile* file = trace_of_activities) file->CountUnrecordedActivity();
}

void ThreadRecorder::GiveUp() noexcept {
  CountLoss();
  log::WarnOnce(
      "out of memory: some ranges, OpenMP regions and NCCL operations are counted but not "
      "recorded");
}

}  // namespace libprof
