// Probes for the calls that end requests.
#pragma once

#include <algorithm>
#include <array>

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
    bool is_test = false;
  };

  struct Room {
    static constexpr size_t kRequests = 16;

    std::array<Handle, kRequests> handles;
    std::array<StatusStorage, kRequests> statuses;
  };

  Completion(int count, const void* requests, void*& statuses, Results results)
      : count_(count), requests_(requests), argument_(&statuses), results_(results) {}

  [[gnu::always_inline]] void Prepare(MpiThread& thread, Room& room) noexcept {
    const Abi& abi = thread.abi();
    void*& statuses = *std::exchange(argument_, nullptr);
    const size_t count = count_ < 0 || requests_ == nullptr ? 0 : static_cast<size_t>(count_);
    count_ = static_cast<int>(count);
    handles_ = room.handles.data();
    void* own_statuses = room.statuses.data();
    if (count > Room::kRequests) [[unlikely]] {
      scratch_ = thread.BorrowScratch(count * (sizeof(Handle) + sizeof(StatusStorage)));
      if (scratch_.memory == nullptr) {
        count_ = 0;
        return;
      }
      handles_ = static_cast<Handle*>(scratch_.memory);
      own_statuses = handles_ + count;
    }
    uint64_t subject = 0;
    for (size_t i = 0; i < count; ++i) {
      handles_[i] = abi.HandleAt(requests_, i);
      subject += count == 1 ? handles_[i] << 8 : Scramble(handles_[i]);
    }
    if (results_.is_test) {
      subject_ = subject;
    } else if (results_.ends_all || count <= kMaxLookedUp) {
      thread.NoteAwaited(handles_, count);
    } else {
      thread.NoteAnyAwaited();
    }
    const bool substitutes = abi.IsIgnored(statuses) && count != 0;
    if (substitutes) statuses = own_statuses;
    statuses_ = statuses;
    if (results_.ends_all) substituted_statuses = substitutes ? own_statuses : nullptr;
  }

  [[gnu::always_inline]] bool FoundNothing(const Abi& abi) const noexcept {
    if (!results_.is_test) return false;
    if (results_.count != nullptr) return *results_.count == 0;
    return *results_.flag == 0 || (results_.index != nullptr && *results_.index == abi.undefined);
  }
  uint64_t Subject(const Abi& /*abi*/) const noexcept { return subject_; }
  [[gnu::always_inline]] void RecordPoll(MpiThread& thread, const Call& call) const noexcept {
    thread.RecordTesting(call, subject_, handles_, static_cast<size_t>(count_));
  }

  [[gnu::always_inline]] void Record(MpiThread& thread, const Call& call,
                                     int result) const noexcept {
    if (result != 0 && !HasResults(thread, result)) [[unlikely]]
      return Plain::Record(thread, call, result);
    int done = results_.count != nullptr ? *results_.count : count_;
    done = std::clamp(results_.index != nullptr ? 1 : done, 0, count_);
    const Ended ended{handles_, static_cast<size_t>(count_),
                      results_.index != nullptr ? results_.index : results_.indices,
                      static_cast<size_t>(done), statuses_};
    if (result == 0) [[likely]]
      return thread.RecordCompletions(call, ended);
    RecordFailure(thread, call, result, ended, requests_);
  }

  [[gnu::always_inline]] void Release(MpiThread& thread) const noexcept {
    if (scratch_.memory != nullptr) [[unlikely]]
      thread.ReturnScratch(scratch_);
  }

 private:
  // Of a wait that may end only one. Draining an array by such waits looks at it again each time.
  static constexpr size_t kMaxLookedUp = 64;

  static bool HasResults(const MpiThread& thread, int result) noexcept;
  static void RecordFailure(MpiThread& thread, const Call& call, int result, const Ended& ended,
                            const void* requests) noexcept;

  int count_;  // After Prepare: how many handles were copied.
  const void* requests_;
  void** argument_;  // As in StatusArgument.
  const void* statuses_ = nullptr;
  Results results_;
  uint64_t subject_ = 0;
  Handle* handles_ = nullptr;
  MpiThread::Scratch scratch_;
};

// A call on one request, whose handle it may change.
class OnRequest : public Plain {
 public:
  explicit OnRequest(const void* request) : request_(request) {}

  void Prepare(MpiThread& thread) noexcept;

 protected:
  const void* request_;
  Handle handle_ = 0;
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

  bool FoundNothing(const Abi& /*abi*/) const noexcept { return *flag == 0; }
  static uint64_t Subject(const Abi& /*abi*/) noexcept { return 0; }
  static void RecordPoll(MpiThread& thread, const Call& call) noexcept { thread.RecordPoll(call); }

  const int* flag;
};

}  // namespace libprof::mpi
