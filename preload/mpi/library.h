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

  // The caller frees these.
  Handle GroupOf(Handle comm, Side side) const noexcept;
  std::optional<Handle> WorldGroupOf(Handle session) const noexcept;
  void FreeGroup(Handle group) const noexcept;

  int GroupRank(Handle group) const noexcept;
  int GroupSize(Handle group) const noexcept;
  // Below 0 for those that are not in `to`.
  std::vector<int> TranslateRanks(Handle from, const std::vector<int>& ranks, Handle to) const;

  std::optional<Handle> Parent() const noexcept;  // If this process was spawned.

  struct Neighbours {
    int sources;
    int destinations;
  };
  Neighbours NeighboursIn(Handle comm) const noexcept;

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
  Query group_rank_ = nullptr;
  Query topo_test_ = nullptr;
  Query cartdim_get_ = nullptr;
  int (*graph_neighbors_count_)(Handle, int, int*) = nullptr;
  int (*dist_graph_neighbors_count_)(Handle, int*, int*, int*) = nullptr;
  int (*comm_get_parent_)(void*) = nullptr;
  int (*group_from_session_pset_)(Handle, const char*, void*) = nullptr;  // Null before MPI 4.
  int (*group_translate_ranks_)(Handle, int, const int*, Handle, int*) = nullptr;
  int (*group_free_)(void*) = nullptr;
  int (*request_get_status_)(Handle, int*, void*) = nullptr;
  int (*error_class_)(int, int*) = nullptr;
  int (*initialized_)(int*) = nullptr;
  int (*finalized_)(int*) = nullptr;
  int (*query_thread_)(int*) = nullptr;
};

}  // namespace libprof::mpi
