#include "preload/mpi/fortran.h"

#include "collector/log.h"
#include "preload/mpi/hooks.h"
#include "preload/mpi/intercept.h"
#include "preload/mpi/probes/plain.h"
#include "preload/mpi/symbols.h"

namespace libprof::mpi {

thread_local constinit Origin fortran_origin{nullptr, kMpiRoute};
thread_local constinit bool passes_section = false;

void* FortranEntry::Resolve(const void* site) noexcept {
  HookNewModules();
  void* target = FindNextFrom(site, name_);
  if (target == nullptr) target = FindNext(name_);
  if (target == nullptr) return reinterpret_cast<void*>(&FailCall);
  target_.store(target, std::memory_order_release);
  return target;
}

// The binding returned without a call of C, as Open MPI's do when given no requests.
void FortranEntry::NoteEscape() const noexcept {
  const void* site = std::exchange(fortran_origin.site, nullptr);
  if (ready_thread != nullptr) {
    Intercept(function_, site, Plain{}, [](uint64_t /*begin_ticks*/) { return 0; });
  } else if (function_.Name().starts_with("MPI_Init")) {
    log::WarnOnce(
        "not tracing: this MPI's Fortran library does not call its C library through the loader. "
        "It may be a serial stub. Run with a shared Open MPI, or with MPICH or one compatible.");
  }
}

}  // namespace libprof::mpi
