#include "preload/mpi/probes/matched.h"

namespace libprof::mpi {

void ReceiveMatched::Record(MpiThread& thread, const Call& call, int result) const noexcept {
  thread.Record(call, [&] {
    thread.AddPlainCall(call, result);
    if (Received(thread, result)) thread.AddAnyCompletion(call, handle_, newest_, status_.get());
  });
}

void PostMatched::Record(MpiThread& thread, const Call& call, int result) const noexcept {
  thread.Record(call, [&] {
    thread.AddPlainCall(call, result);
    if (result != 0) return;
    thread.session().requests.Move(handle_, newest_, thread.recorder().thread(),
                                   thread.abi().HandleAt(posted_, 0));
  });
}

}  // namespace libprof::mpi
