// Probes for the calls that end requests.
#pragma once

#include <algorithm>
#include <array>

#include "preload/mpi/ignored_statuses.h"
#include "preload/mpi/probes/plain.h"

namespace libprof::mpi {

// Every form of wait, and the base of the tests. MPI overwrites a handle when it completes, so they
// are copied first.
class Completion : public Plain {
 public:
  // The form follows from which results the function has.
  struct Results {
    const int* flag = nullptr;   // Tests of one, any or all.
    const int* index = nullptr;  // Any, with one status.
    const int* count = nullptr;  // Some, with `indices`.
    const int* indices = nullptr;
    bool ends_all = false;
  };

  struct Room {
    static constexpr size_t kRequests = 16;

    std::array<Handle, kRequests> handles;
    std::array<StatusStorage, kRequests> statuses;
  };

  Completion(int count, const void* requests, void*& statuses, Results results)
      : count_(count < 0 || requests == nullptr ? 0 : static_cast<size_t>(count)),
        requests_(requests),
        argument_(&statuses),
        results_(results) {}

  static constexpr bool kIsFrequent = true;

  [[gnu::always_inline]] void Prepare(MpiThread& thread, Room& room) noexcept {
    Copy(thread, room);
    if (results_.ends_all || count_ <= kMaxLookedUp) {
      thread.NoteAwaited(handles_, count_);
    } else {
      thread.NoteAnyAwaited();
    }
  }

  [[gnu::always_inline]] void Record(MpiThread& thread, const Call& call,
                                     int result) const noexcept {
    if (result != 0 && !HasResults(thread, result)) [[unlikely]]
      return Plain::Record(thread, call, result);
    // A count of MPI_UNDEFINED is below 0.
    size_t done =
        results_.count != nullptr ? static_cast<size_t>(std::max(*results_.count, 0)) : count_;
    if (results_.index != nullptr) done = 1;
    const Ended ended{handles_, count_,
                      results_.index != nullptr ? results_.index : results_.indices,
                      std::min(done, count_), statuses_};
    if (result == 0) [[likely]]
      return thread.RecordCompletions(call, ended);
    RecordFailure(thread, call, result, ended, requests_);
  }

  [[gnu::always_inline]] void Release(MpiThread& thread) const noexcept {
    if (scratch_.memory != nullptr) [[unlikely]]
      thread.ReturnScratch(scratch_);
  }

 protected:
  [[gnu::always_inline]] void Copy(MpiThread& thread, Room& room) noexcept {
    const Abi& abi = thread.abi();
    void*& statuses = *std::exchange(argument_, nullptr);
    handles_ = room.handles.data();
    void* own_statuses = room.statuses.data();
    if (count_ == 1) {
      handles_[0] = abi.HandleAt(requests_, 0);
    } else if (count_ > Room::kRequests) [[unlikely]] {
      scratch_ = thread.BorrowScratch(count_ * (sizeof(Handle) + sizeof(StatusStorage)));
      if (scratch_.memory == nullptr) {
        count_ = 0;
        return;
      }
      handles_ = static_cast<Handle*>(scratch_.memory);
      own_statuses = handles_ + count_;
    }
    if (count_ != 1) abi.CopyHandles(requests_, count_, handles_);
    const bool substitutes = abi.IsIgnored(statuses) && count_ != 0;
    if (substitutes) statuses = own_statuses;
    statuses_ = statuses;
    if (results_.ends_all) substituted_statuses = substitutes ? own_statuses : nullptr;
  }

  // The most requests that are looked up before a wait that may end only some of them. A program
  // that drains an array with such waits would otherwise have the whole array looked up each time.
  static constexpr size_t kMaxLookedUp = 64;

  static bool HasResults(const MpiThread& thread, int result) noexcept;
  static void RecordFailure(MpiThread& thread, const Call& call, int result, const Ended& ended,
                            const void* requests) noexcept;

  size_t count_;
  const void* requests_;
  void** argument_;  // As in StatusArgument.
  const void* statuses_ = nullptr;
  Results results_;
  Handle* handles_ = nullptr;
  MpiThread::Scratch scratch_;
};

class Test : public Completion {
 public:
  using Completion::Completion;

  [[gnu::always_inline]] uint64_t Asked(const Abi& abi) const noexcept {
    if (count_ == 1) [[likely]]
      return Scramble(abi.HandleAt(requests_, 0));
    uint64_t sum = 0;
    for (size_t i = 0; i < count_; ++i) sum += Scramble(abi.HandleAt(requests_, i));
    return sum;
  }
  [[gnu::always_inline]] void Prepare(MpiThread& thread, Room& room) noexcept {
    Copy(thread, room);
  }

  [[gnu::always_inline]] bool FoundNothing(const Abi& abi) const noexcept {
    if (results_.count != nullptr) return *results_.count == 0;
    return *results_.flag == 0 || (results_.index != nullptr && *results_.index == abi.undefined);
  }
  [[gnu::always_inline]] void RecordPoll(MpiThread& thread, const Call& call,
                                         uint64_t subject) const noexcept {
    thread.RecordTesting(call, subject, handles_, count_);
  }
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
  static uint64_t Asked(const Abi& /*abi*/) noexcept { return 0; }
  static void RecordPoll(MpiThread& thread, const Call& call, uint64_t subject) noexcept {
    thread.RecordTesting(call, subject, nullptr, 0);
  }

  const int* flag;
};

}  // namespace libprof::mpi
