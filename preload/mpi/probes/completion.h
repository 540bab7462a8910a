// Probes for the calls that end requests.
#pragma once

#include <array>

#include "preload/mpi/probes/plain.h"

namespace libprof::mpi {

// Every form of wait and test. MPI overwrites a handle when it completes, so they are copied first.
class Completion : public Plain {
 public:
  // The form follows from which results the function has.
  struct Results {
    const int* flag = nullptr;   // Tests of one, any or all.
    const int* index = nullptr;  // Any, with one status.
    const int* count = nullptr;  // Some, with `indices`.
    const int* indices = nullptr;
    bool waits_for_all = false;
    bool is_test = false;  // Though it has no flag.
  };

  Completion(int count, const void* requests, void*& statuses, Results results)
      : count_(count), requests_(requests), statuses_(statuses), results_(results) {}

  [[gnu::always_inline]] void Prepare(MpiThread& thread) noexcept {
    const Abi& abi = thread.abi();
    newest_ = thread.session().requests.newest();
    const size_t count = count_ < 0 || requests_ == nullptr ? 0 : static_cast<size_t>(count_);
    count_ = static_cast<int>(count);
    Handle* handles = inline_handles_.data();
    void* own_statuses = inline_statuses_.data();
    if (count > kInlineRequests) [[unlikely]] {
      scratch_ = thread.BorrowScratch(count * (sizeof(Handle) + sizeof(StatusStorage)));
      if (scratch_.memory == nullptr) return;
      handles = static_cast<Handle*>(scratch_.memory);
      own_statuses = handles + count;
    }
    handles_ = handles;
    for (size_t i = 0; i < count; ++i) handles[i] = abi.HandleAt(requests_, i);
    if (results_.flag == nullptr && !results_.is_test)
      thread.NoteAwaited({handles, count}, newest_);
    substituted_ = abi.IsIgnored(statuses_) && count != 0;
    if (substituted_) statuses_ = own_statuses;
  }

  static Arguments Key() noexcept { return {}; }
  [[gnu::always_inline]] bool Repeat(MpiThread& thread, const Call& call,
                                     const CallMemo::Entry& entry) const noexcept {
    if (scratch_.memory != nullptr) [[unlikely]]
      return false;
    return FoundNothing(thread.abi()) ? thread.RepeatPoll(call, entry)
                                      : RepeatDone(thread, call, entry);
  }

  void Record(MpiThread& thread, const Call& call, int result) noexcept;

  [[gnu::always_inline]] int Amend(MpiThread& thread, int result) {
    if (scratch_.memory == nullptr && !thread.session().persistent.was_used()) [[likely]]
      return result;
    return Finish(thread, result);
  }

 private:
  static constexpr size_t kInlineRequests = 16;

  bool FoundNothing(const Abi& abi) const noexcept {
    if (results_.count != nullptr) return *results_.count == 0;
    if (results_.flag == nullptr) return false;
    return *results_.flag == 0 || (results_.index != nullptr && *results_.index == abi.undefined);
  }
  bool RepeatDone(MpiThread& thread, const Call& call, const CallMemo::Entry& entry) const noexcept;
  int Finish(MpiThread& thread, int result);
  void AddCompletions(MpiThread& thread, const Call& call, bool failed) const;

  int count_;  // After Prepare: how many handles were copied.
  const void* requests_;
  void*& statuses_;
  Results results_;
  bool substituted_ = false;
  uint64_t newest_;
  Handle* handles_;
  MpiThread::Scratch scratch_;
  std::array<Handle, kInlineRequests> inline_handles_;
  std::array<StatusStorage, kInlineRequests> inline_statuses_;
};

// A call on one request, whose handle it may change.
class OnRequest : public Plain {
 public:
  explicit OnRequest(const void* request) : request_(request) {}

  void Prepare(MpiThread& thread) noexcept;

 protected:
  const void* request_;
  Handle handle_ = 0;
  uint64_t newest_ = 0;
};

class Cancel : public OnRequest {
 public:
  using OnRequest::OnRequest;

  void Record(MpiThread& thread, const Call& call, int result) const noexcept;
};

class FreeRequest : public OnRequest {
 public:
  using OnRequest::OnRequest;

  void Prepare(MpiThread& thread) noexcept;
  void Record(MpiThread& thread, const Call& call, int result) const noexcept;

 private:
  bool has_status_ = false;
  StatusStorage status_{};
  std::optional<Operation> let_go_;
};

// A test that leaves the request as it is.
struct Poll : Plain {
  explicit Poll(const int* result_flag) : flag(result_flag) {}

  void Record(MpiThread& thread, const Call& call, int result) const noexcept;

  const int* flag;
};

}  // namespace libprof::mpi
