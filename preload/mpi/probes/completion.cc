#include "preload/mpi/probes/completion.h"

namespace libprof::mpi {

void Completion::Prepare(MpiThread& thread) noexcept {
  const Abi& abi = thread.abi();
  newest_ = thread.session().requests.newest();
  if (count_ < 0 || requests_ == nullptr) count_ = 0;
  const auto count = static_cast<size_t>(count_);
  handles_ = inline_handles_.data();
  void* own_statuses = inline_statuses_.data();
  if (count > kInlineRequests) {
    scratch_ = thread.BorrowScratch(count * (sizeof(Handle) + sizeof(StatusStorage)));
    if (scratch_.memory == nullptr) {
      thread.Guarded([] { throw std::bad_alloc(); });
      return;
    }
    handles_ = static_cast<Handle*>(scratch_.memory);
    own_statuses = handles_ + count;
  }
  for (size_t i = 0; i < count; ++i) handles_[i] = abi.HandleAt(requests_, i);
  if (abi.IsIgnored(statuses_) && count != 0) statuses_ = own_statuses;
}

inline bool Completion::FoundNothing(const Abi& abi) const noexcept {
  if (results_.count != nullptr) return *results_.count == 0;
  if (results_.flag == nullptr) return false;
  return *results_.flag == 0 || (results_.index != nullptr && *results_.index == abi.undefined);
}

inline void Completion::AddCompletions(MpiThread& thread, const Call& call, bool failed) const {
  const Abi& abi = thread.abi();
  const auto add = [&](int request, int status) {
    if (request < 0 || request >= count_) return;
    const auto at = static_cast<size_t>(request);
    // After an error, only the handles tell which requests are over.
    if (failed && abi.HandleAt(requests_, at) == handles_[at]) return;
    thread.AddCompletion(call, handles_[at], newest_,
                         abi.StatusAt(statuses_, static_cast<size_t>(status)));
  };
  if (results_.index != nullptr) {
    add(*results_.index, 0);
  } else if (results_.count != nullptr) {
    for (int i = 0; i < std::min(*results_.count, count_); ++i) add(results_.indices[i], i);
  } else {
    for (int i = 0; i < count_; ++i) add(i, i);
  }
}

void Completion::Record(MpiThread& thread, const Call& call, int result) noexcept {
  thread.Record(call, [&] {
    const Abi& abi = thread.abi();
    if (result == 0) [[likely]] {
      if (FoundNothing(abi)) return thread.AddPoll(call, {});
      thread.AddCall(call, {});
    } else {
      thread.AddPlainCall(call, result);
      const int error = thread.library().ErrorClass(result);
      if (error != abi.err_truncate && error != abi.err_in_status) return;
    }
    AddCompletions(thread, call, result != 0);
  });
  if (scratch_.memory != nullptr) thread.ReturnScratch(scratch_);
}

void FreeRequest::Prepare(MpiThread& thread) noexcept {
  if (request_ != nullptr) handle_ = thread.abi().HandleAt(request_, 0);
  newest_ = thread.session().requests.newest();
}

void FreeRequest::Record(MpiThread& thread, const Call& call, int result) const noexcept {
  thread.Record(call, [&] {
    thread.AddPlainCall(call, result);
    if (result == 0) thread.AddCompletion(call, handle_, newest_, nullptr);
  });
}

void Poll::Record(MpiThread& thread, const Call& call, int result) const noexcept {
  if (result != 0 || *flag != 0) return Plain::Record(thread, call, result);
  thread.Record(call, [&] { thread.AddPoll(call, {}); });
}

}  // namespace libprof::mpi
