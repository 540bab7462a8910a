#include "preload/mpi/probes/matched.h"

namespace libprof::mpi {

void ReceiveMatched::Record(MpiThread& thread, const Call& call, int result) const noexcept {
  thread.Record(call, [&] {
    thread.AddPlainCall(call, result);
    if (Received(thread, result)) thread.AddCompletion(call, handle_, status_.get());
  });
}

void PostMatched::Record(MpiThread& thread, const Call& call, int result) const noexcept {
  thread.Record(call, [&] {
    thread.AddPlainCall(call, result);
    if (result != 0) return;
    thread.VisitRequest(handle_, call.begin_ticks, [&](Request& open, const auto& table) {
      table->Move(open, thread.abi().HandleAt(posted_, 0));
    });
  });
}

}  // namespace libprof::mpi
