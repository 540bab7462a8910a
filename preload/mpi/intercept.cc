#include "preload/mpi/intercept.h"

#include "collector/log.h"
#include "preload/mpi/symbols.h"

namespace libprof::mpi {
namespace {

// MPI_ERR_OTHER in the standard ABI, and some error in every other.
int FailCall() { return 16; }

}  // namespace

void* Next::Resolve() noexcept {
  void* target = FindNext(symbol_);
  if (target != nullptr) {
    target_.store(target, std::memory_order_relaxed);
    return target;
  }
  // Only a program that looked the name up, and found ours, gets here.
  log::WarnOnce("the program called an MPI function that no loaded library has; the call fails");
  return reinterpret_cast<void*>(&FailCall);
}

void RecordInit(const Function& function, const void* return_address,
                uint64_t begin_ticks) noexcept {
  const Call call{.function = &function,
                  .return_address = reinterpret_cast<uintptr_t>(return_address),
                  .begin_ticks = begin_ticks,
                  .end_ticks = Clock::Now(),
                  .busy_ticks = 0};
  if (MpiThread* thread = EndStartup(begin_ticks)) {
    thread->Record(call, [&] { thread->AddCall(call, {.action = Action::kStartup}); });
  }
}

}  // namespace libprof::mpi
