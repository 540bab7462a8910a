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
  };

  // NOLINTNEXTLINE(cppcoreguidelines-pro-type-member-init): Prepare fills the rest.
  Completion(int count, const void* requests, void*& statuses, Results results)
      : count_(count), requests_(requests), statuses_(statuses), results_(results) {}

  void Prepare(MpiThread& thread) noexcept;
  void Record(MpiThread& thread, const Call& call, int result) noexcept;

 private:
  static constexpr size_t kInlineRequests = 16;

  bool FoundNothing(const Abi& abi) const noexcept;
  void AddCompletions(MpiThread& thread, const Call& call, bool failed) const;

  int count_;  // After Prepare: how many handles were copied.
  const void* requests_;
  void*& statuses_;
  Results results_;
  uint64_t newest_;
  Handle* handles_;
  MpiThread::Scratch scratch_;
  std::array<Handle, kInlineRequests> inline_handles_;
  std::array<StatusStorage, kInlineRequests> inline_statuses_;
};

class FreeRequest : public Plain {
 public:
  explicit FreeRequest(const void* request) : request_(request) {}

  void Prepare(MpiThread& thread) noexcept;
  void Record(MpiThread& thread, const Call& call, int result) const noexcept;

 private:
  const void* request_;
  Handle handle_ = 0;
  uint64_t newest_ = 0;
};

// A test that leaves the request as it is.
struct Poll : Plain {
  explicit Poll(const int* result_flag) : flag(result_flag) {}

  void Record(MpiThread& thread, const Call& call, int result) const noexcept;

  const int* flag;
};

}  // namespace libprof::mpi
