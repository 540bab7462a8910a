#pragma once

#include "merge/analyse/status/mpi_state.h"
#include "merge/analyse/status/status.h"
#include "merge/read/members.h"

namespace libprof {

// Compares the ranks' last collectives with each other. Ranks here are indices into Run::ranks.
class CollectiveOrder {
 public:
  // The threads in `status` must have been placed.
  CollectiveOrder(const Run& run, const std::vector<MpiState>& mpi_states, const Status& status,
                  const Members& members, const Catalog& catalog);

  // A communicator's members, and whether that is all of them.
  std::pair<std::vector<uint32_t>, bool> MembersOf(uint32_t communicator) const;

  // The members that have not come as far as a numbered collective, or made another in its place.
  std::vector<uint32_t> AbsentFrom(const OpenOperation& collective) const;

  // The datatype and the size on which a collective's members must agree. They are 0 for MPI, whose
  // types need only have the same signature, which the trace does not tell.
  std::pair<uint32_t, uint64_t> DataOf(const Shape& shape) const;

  // Whether `rank` has left MPI_Win_free, after as many fences as `waiter`, which is in it.
  bool HasFreed(uint32_t rank, uint32_t window, uint32_t waiter) const;

  // For each communicator, the first of its recent collectives on which the members differ.
  std::vector<Diagnosis> Disagreements() const;

 private:
  bool Agree(const Shape& one, const Shape& other) const;
  bool SameData(const Shape& one, const Shape& other) const;
  std::optional<Diagnosis> Disagreement(uint32_t number,
                                        const std::map<uint32_t, Shape>& calls) const;

  const Run& run_;
  const std::vector<MpiState>& mpi_states_;
  const Status& status_;
  const Members& members_;
  const Catalog& catalog_;
  // By KeyOfCollective, and then by rank. It includes the calls that are open.
  std::map<uint64_t, std::map<uint32_t, Shape>> calls_;
};

}  // namespace libprof
