#include "preload/mpi/next.h"

#include "collector/log.h"
#include "preload/mpi/symbols.h"

namespace libprof::mpi {

// Only a program that looked the name up, and found ours, gets here.
int FailCall() noexcept {
  constexpr int kErrOther = 16;  // In the standard ABI; some error in every other.
  log::WarnOnce("the program called an MPI function that no loaded library has; the call fails");
  return kErrOther;
}

void* Next::Resolve(Route route) noexcept {
  void* target = FindNext(names_[route]);
  if (target == nullptr) return reinterpret_cast<void*>(&FailCall);
  targets_[route].store(target, std::memory_order_relaxed);
  return target;
}

}  // namespace libprof::mpi
