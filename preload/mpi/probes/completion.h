// Probes for the calls that end requests.
#pragma once

#include <array>
#include <cstring>

#include "preload/mpi/ignored_statuses.h"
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
    bool ends_all = false;
    bool is_test = false;  // Though it has no flag.
  };

  Completion(int count, const void* requests, void*& statuses, Results results)
      : count_(count), requests_(requests), statuses_(statuses), results_(results) {}

  [[gnu::always_inline]] void Prepare(MpiThread& thread) noexcept {
    const Abi& abi = thread.abi();
    newest_ = thread.session().requests.newest();
    const size_t count = count_ < 0 || requests_ == nullptr ? 0 : static_cast<size_t>(count_);
    count_ = static_cast<int>(count);
    handles_ = inline_handles_.data();
    void* own_statuses = inline_statuses_.data();
    if (count > kInlineRequests) [[unlikely]] {
      scratch_ = thread.BorrowScratch(count * (sizeof(Handle) + sizeof(StatusStorage)));
      if (scratch_.memory == nullptr) return;
      handles_ = std::memcpy(scratch_.memory, requests_, count * abi.handle_bytes());
      own_statuses = static_cast<Handle*>(scratch_.memory) + count;
    } else {
      for (size_t i = 0; i < count; ++i) abi.CopyHandle(requests_, i, inline_handles_.data());
    }
    if (results_.flag == nullptr && !results_.is_test) {
      if (results_.ends_all || count <= kMaxLookedUp) {
        thread.NoteAwaited(handles_, count, newest_);
      } else {
        thread.NoteAnyAwaited(newest_);
      }
    }
    const bool substitutes = abi.IsIgnored(statuses_) && count != 0;
    if (substitutes) statuses_ = own_statuses;
    if (results_.ends_all) substituted_statuses = substitutes ? own_statuses : nullptr;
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

  [[gnu::always_inline]] void Release(MpiThread& thread) const noexcept {
    if (scratch_.memory != nullptr) [[unlikely]]
      thread.ReturnScratch(scratch_);
  }

 private:
  static constexpr size_t kInlineRequests = 16;
  // Of a wait that may end only one. Draining an array by such waits looks at it again each time.
  static constexpr size_t kMaxLookedUp = 64;

  bool FoundNothing(const Abi& abi) const noexcept {
    if (results_.count != nullptr) return *results_.count == 0;
    if (results_.flag == nullptr) return false;
    return *results_.flag == 0 || (results_.index != nullptr && *results_.index == abi.undefined);
  }
  bool RepeatDone(MpiThread& thread, const Call& call, const CallMemo::Entry& entry) const noexcept;
  void AddCompletions(MpiThread& thread, const Call& call, bool failed) const;

  int count_;  // After Prepare: how many handles were copied.
  const void* requests_;
  void*& statuses_;
  Results results_;
  uint64_t newest_;
  const void* handles_;  // As MPI lays them out.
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
