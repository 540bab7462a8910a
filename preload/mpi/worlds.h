#pragma once

#include <mutex>
#include <vector>

#include "preload/mpi/library.h"

namespace libprof::mpi {

// Gives every process that this one can reach a number: its world rank or, past the size of the
// world, its place in a group that a spawn has linked to us.
//
// Threads: any.
class Worlds {
 public:
  // `session` is an MPI session that is open, if MPI_Init may not have been called.
  Worlds(const Library& library, std::optional<Handle> session);

  int rank() const noexcept { return rank_; }
  int size() const noexcept { return size_; }

  // The world can be named only through an open session, or after MPI_Init.
  void AddSession(Handle session);
  void RemoveSession(Handle session) noexcept;
  bool HasSessions() noexcept;

  // Numbers the remote group of an intercommunicator, and returns its first number. The group is
  // kept, since the communicators made from this one may outlive it.
  int AddLink(Handle intercommunicator);

  // The numbers of `count` ranks of `comm` from `first`; kUnknownPeer where there is none. Open MPI
  // searches the whole world for each, so ask for no more than is needed.
  std::vector<int> Translate(Handle comm, Library::Side side, int first, int count);

 private:
  struct Link {
    Handle group;
    int first_number;
  };

  std::optional<Handle> WorldGroup();

  const Library& library_;
  int rank_ = 0;
  int size_ = 0;

  std::mutex mutex_;  // Guards all below.
  std::vector<Handle> sessions_;
  std::vector<Link> links_;
  int next_number_ = 0;
};

}  // namespace libprof::mpi
