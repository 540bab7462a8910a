#include "preload/mpi/probes/plain.h"

namespace libprof::mpi {

void Plain::Record(MpiThread& thread, const Call& call, int result) noexcept {
  thread.Record(call, [&] { thread.AddPlainCall(call, result); });
}

void Finalize::Record(MpiThread& thread, const Call& call, int result) noexcept {
  if (result != 0) return Plain::Record(thread, call, result);
  thread.Record(call, [&] { thread.AddCall(call, {.action = Action::kStartup}); });
  EndSession();
}

}  // namespace libprof::mpi
