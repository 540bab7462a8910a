#pragma once

#include <optional>
#include <string>
#include <vector>

#include "preload/mpi/abi.h"

namespace libprof::mpi {

// The loaded MPI library, and the questions that we ask of it. All are local: none communicates.
//
// A handle passed here must be one that MPI has just accepted. A bad one would raise a second
// error, which by default ends the job.
class Library {
 public:
  // Legal before MPI_Init. Nothing if the ABI is not one that we know; `version` is set regardless.
  static std::optional<Library> Detect(std::string& version);

  const Abi& abi() const noexcept { return abi_; }

  bool IsRunning() const noexcept;  // Initialised and not yet finalised.
  bool AllowsConcurrentCalls() const noexcept;
  int ErrorClass(int code) const noexcept;

  uint64_t TypeSize(Handle type) const noexcept {
    uint64_t size = 0;
    type_size_(type, &size);
    return size;
  }

  int Rank(Handle comm) const noexcept;
  int Size(Handle comm) const noexcept;
  int RemoteSize(Handle comm) const noexcept;  // 0 for an intracommunicator.

  // Fills `status` if the request is complete, and leaves it open.
  bool PeekStatus(Handle request, StatusStorage& status) const noexcept;

  enum class Side : uint8_t { kLocal, kRemote };

  // The world ranks of `count` ranks of `comm` from `first`; kUnknownPeer where there is none.
  // Open MPI searches the whole world for each, so ask for no more than is needed.
  std::vector<int> WorldRanks(Handle comm, Side side, int first, int count) const;

 private:
  using Query = int (*)(Handle, void*);

  Library() = default;
  bool FindQueries() noexcept;

  Abi abi_{};
  Query type_size_ = nullptr;
  Query comm_rank_ = nullptr;
  Query comm_size_ = nullptr;
  Query comm_test_inter_ = nullptr;
  Query comm_remote_size_ = nullptr;
  Query comm_group_ = nullptr;
  Query comm_remote_group_ = nullptr;
  Query group_size_ = nullptr;
  int (*group_translate_ranks_)(Handle, int, const int*, Handle, int*) = nullptr;
  int (*group_free_)(void*) = nullptr;
  int (*request_get_status_)(Handle, int*, void*) = nullptr;
  int (*error_class_)(int, int*) = nullptr;
  int (*initialized_)(int*) = nullptr;
  int (*finalized_)(int*) = nullptr;
  int (*query_thread_)(int*) = nullptr;
};

}  // namespace libprof::mpi
