#include "preload/mpi/probes/completion.h"

#include "collector/guards.h"

namespace libprof::mpi {

[[gnu::always_inline]] inline void Completion::AddCompletions(MpiThread& thread, const Call& call,
                                                              bool failed) const {
  const Abi& abi = thread.abi();
  const int* indices = results_.index != nullptr ? results_.index : results_.indices;
  int done = results_.count != nullptr ? *results_.count : count_;
  done = std::min(results_.index != nullptr ? 1 : done, count_);
  for (int i = 0; i < done; ++i) {
    const auto at = static_cast<size_t>(indices != nullptr ? indices[i] : i);
    if (at >= static_cast<size_t>(count_)) continue;  // MPI_UNDEFINED.
    // After an error, only the handles tell which requests are over. A persistent one keeps its
    // own.
    const Handle request = abi.HandleAt(handles_, at);
    if (failed) [[unlikely]] {
      if (abi.HandleAt(requests_, at) == request && !thread.session().persistent.Find(request))
        continue;
    }
    thread.AddCompletion(call, request, newest_, abi.StatusAt(statuses_, static_cast<size_t>(i)));
  }
}

bool Completion::RepeatDone(MpiThread& thread, const Call& call,
                            const CallMemo::Entry& entry) const noexcept {
  bool added = false;
  thread.Guarded([&]() LIBPROF_INLINE {
    added = thread.recorder().TryAddCall(call, entry.shape);
    if (!added) return;
    AddCompletions(thread, call, /*failed=*/false);
    thread.recorder().CommitRepeat();
  });
  return added;
}

void Completion::Record(MpiThread& thread, const Call& call, int result) noexcept {
  thread.Record(call, [&] {
    const Abi& abi = thread.abi();
    if (result == 0) [[likely]] {
      if (FoundNothing(abi)) return thread.AddPoll(call, 0);
      const Arguments key = Key();
      thread.AddCall(call, {}, &key);
    } else {
      thread.AddPlainCall(call, result);
      const int error = thread.library().ErrorClass(result);
      if (error != abi.err_truncate && error != abi.err_in_status) return;
    }
    AddCompletions(thread, call, result != 0);
  });
}

void OnRequest::Prepare(MpiThread& thread) noexcept {
  if (request_ != nullptr) handle_ = thread.abi().HandleAt(request_, 0);
  newest_ = thread.session().requests.newest();
}

void Cancel::Record(MpiThread& thread, const Call& call, int result) const noexcept {
  thread.Record(call, [&] {
    thread.AddPlainCall(call, result);
    thread.session().requests.Visit(handle_, newest_, thread.recorder().thread(),
                                    [](Request& open) {
                                      open.cancelled_id = open.id;
                                      open.chunk_stamp = 0;  // Its completion takes the full path.
                                    });
  });
}

// To cancel a request and free it is common, and only MPI knows whether its message went. Others
// are not asked about: that would report an error which the program has chosen not to see.
void FreeRequest::Prepare(MpiThread& thread) noexcept {
  OnRequest::Prepare(thread);
  thread.Guarded([&] {
    const ErrnoGuard errno_guard;
    // Now, as another thread may be given the handle before Record runs.
    if (const auto plan = thread.session().persistent.Find(handle_)) {
      thread.session().requests.Pin(plan->communicator);
      thread.session().persistent.Remove(handle_);
      let_go_ = thread.session().origins.LetGo(handle_);
    }
    bool cancelled = false;
    thread.session().requests.Visit(
        handle_, newest_, thread.recorder().thread(),
        [&](const Request& open) { cancelled = open.cancelled_id == open.id; });
    has_status_ = cancelled && thread.library().PeekStatus(handle_, status_);
  });
}

void FreeRequest::Record(MpiThread& thread, const Call& call, int result) const noexcept {
  thread.Record(call, [&] {
    thread.AddPlainCall(call, result);
    if (result != 0) return;
    thread.AddAnyCompletion(call, handle_, newest_, has_status_ ? &status_ : nullptr);
    if (let_go_) thread.AddStep(call, *let_go_);
  });
}

void Poll::Record(MpiThread& thread, const Call& call, int result) const noexcept {
  if (result != 0 || *flag != 0) return Plain::Record(thread, call, result);
  thread.Record(call, [&] { thread.AddPoll(call, 0); });
}

}  // namespace libprof::mpi
