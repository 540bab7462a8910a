#include "preload/mpi/probes/completion.h"

#include "collector/guards.h"

namespace libprof::mpi {

bool Completion::HasResults(const MpiThread& thread, int result) noexcept {
  const int error = thread.library().ErrorClass(result);
  return error == thread.abi().err_truncate || error == thread.abi().err_in_status;
}

void Completion::RecordFailure(MpiThread& thread, const Call& call, int result, const Ended& ended,
                               const void* requests) noexcept {
  thread.Record(call, [&] {
    thread.AddPlainCall(call, result);
    for (size_t at = 0; at < ended.done; ++at) {
      const size_t index = ended.IndexAt(at);
      if (index >= ended.count) continue;
      // Only the handles tell which requests are over. A persistent one keeps its own.
      const Handle handle = ended.handles[index];
      if (thread.abi().HandleAt(requests, index) != handle ||
          thread.session().persistent.Find(handle))
        thread.AddCompletion(call, handle, thread.abi().StatusAt(ended.statuses, at));
    }
  });
}

void OnRequest::Prepare(MpiThread& thread) noexcept {
  if (request_ != nullptr) handle_ = thread.abi().HandleAt(request_, 0);
}

void Cancel::Record(MpiThread& thread, const Call& call, int result) const noexcept {
  thread.Record(call, [&] {
    thread.AddPlainCall(call, result);
    thread.VisitRequest(handle_, call.begin_ticks, [](Request& open, const auto& /*table*/) {
      open.cancelled_id = open.id;
      open.chunk_stamp = 0;  // So that its status is looked at when it completes.
    });
  });
}

// Programs often cancel a request and then free it, and only MPI knows whether the message was
// sent. So MPI is asked for the status of a cancelled request. It is not asked about other
// requests, since that could raise an error which the program has chosen not to see.
void FreeRequest::Prepare(MpiThread& thread) noexcept {
  OnRequest::Prepare(thread);
  thread.Guarded([&] {
    const ErrnoGuard errno_guard;
    // Now, as another thread may be given the handle before Record runs.
    if (thread.ForgetPlan(handle_)) let_go_ = thread.session().origins.LetGo(handle_);
    bool cancelled = false;
    thread.VisitRequest(handle_, MpiThread::kNow, [&](const Request& open, const auto& /*table*/) {
      cancelled = open.IsCancelled();
    });
    has_status_ = cancelled && thread.library().PeekStatus(handle_, status_);
  });
}

void FreeRequest::Record(MpiThread& thread, const Call& call, int result) const noexcept {
  thread.Record(call, [&] {
    thread.AddPlainCall(call, result);
    if (result != 0) return thread.KeepPlanned();
    thread.AddCompletion(call, handle_, has_status_ ? &status_ : nullptr);
    if (let_go_) thread.AddOperation(call, *let_go_);
  });
}

}  // namespace libprof::mpi
