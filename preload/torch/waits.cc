#include "preload/torch/waits.h"

#include "collector/guards.h"
#include "preload/torch/communication.h"
#include "preload/torch/unwinding.h"
#include "preload/torch/wrapped_classes.h"

namespace libprof::torch {
namespace {

struct WaitFunctions {
  size_t wait_slot;
  bool (*wait_for_receive)(void* work, int64_t timeout_ms);
  int (*source_of)(const void* receive);
  void (*destroy_work)(void* work);
  void (*reduce_bucket)(void* reducer, void* bucket);
  void (*finalize_backward)(void* reducer);
  void (*copy_bucket)(void* reducer, void* variable, void* bucket, size_t index, bool is_unused);
};
WaitFunctions c10d{};
constinit WrappedClasses<1> work_classes;

bool Wait(void* work, int64_t timeout_ms) {
  const auto real = work_classes.Original(work, 0, Wait);
  Waiting waiting;
  if (!waiting.BeginFor(work)) return real(work, timeout_ms);
  bool result = false;
  Within(waiting, [&] {
    result = real(work, timeout_ms);
    if (real == c10d.wait_for_receive) waiting.source = c10d.source_of(work);
  });
  return result;
}

void DestroyWork(void* work) {
  ForgetWork(work);
  c10d.destroy_work(work);
}

// The reducer waits for futures, and not for the operations behind them.
void ReduceBucket(void* reducer, void* bucket) {
  Reducing reducing(reducer);
  Within(reducing, [&] { c10d.reduce_bucket(reducer, bucket); });
}

void FinalizeBackward(void* reducer) {
  Waiting waiting;
  if (!waiting.BeginForReducer(reducer)) return c10d.finalize_backward(reducer);
  Within(waiting, [&] { c10d.finalize_backward(reducer); });
}

void CopyBucket(void* reducer, void* variable, void* bucket, size_t index, bool is_unused) {
  if (index == 0) Waiting::NoteResult();
  c10d.copy_bucket(reducer, variable, bucket, index, is_unused);
}

}  // namespace

bool WrapWaits(Library& library) {
  const std::string wait = "4waitENSt6chrono8durationIlSt5ratioILl1ELl1000EEEE";
  const std::string receive = "4c10d16ProcessGroupGloo8RecvWork";
  const std::optional<size_t> slot = library.SlotOf("_ZTVN4c10d4WorkE", "_ZN4c10d4Work" + wait);
  c10d.wait_slot = slot.value_or(0);
  // Without this one, a reducer's wait takes in the copy of its last bucket.
  library.Wrap("_ZN4c10d7Reducer19copy_bucket_to_gradERN2at6TensorERNS0_6BucketEmb",
               c10d.copy_bucket, CopyBucket);
  return slot && library.Bind("_ZN" + receive + wait, c10d.wait_for_receive) &&
         library.Bind("_ZNK" + receive + "10sourceRankEv", c10d.source_of) &&
         library.Wrap("_ZN4c10d4WorkD2Ev", c10d.destroy_work, DestroyWork) &&
         library.Wrap("_ZN4c10d7Reducer17all_reduce_bucketERNS0_6BucketE", c10d.reduce_bucket,
                      ReduceBucket) &&
         library.Wrap("_ZN4c10d7Reducer17finalize_backwardEv", c10d.finalize_backward,
                      FinalizeBackward);
}

void WrapWaitOf(const void* work) noexcept {
  const ErrnoGuard errno_guard;
  const Virtual wait{0, reinterpret_cast<void*>(Wait), c10d.wait_slot};
  work_classes.Wrap(work, {&wait, 1});
}

}  // namespace libprof::torch
