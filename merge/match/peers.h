#pragma once

#include "merge/model/run.h"

namespace libprof {

// What matching must know of the other ranks, in tables that are small enough to stay cached.
class Peers {
 public:
  struct Peer {
    uint32_t index = 0;  // Into Run::ranks.
    bool is_traced = false;
    bool has_gaps = false;
  };

  // With `all_have_gaps` where only a part of the run is read.
  explicit Peers(const Run& run, bool all_have_gaps = false);

  // Null for a rank with no trace.
  const Peer* Find(int32_t rank) const {
    const auto at = static_cast<uint32_t>(rank);
    return at < peers_.size() && peers_[at].is_traced ? &peers_[at] : nullptr;
  }
  bool HasAnyGaps() const { return has_gaps_; }

  // How many parts a collective on that communicator of the Catalog's can have in the trace. 0 if
  // several communicators share its key, as two that span spawned worlds may.
  uint32_t MembersOf(uint32_t communicator) const { return members_[communicator]; }

 private:
  std::vector<Peer> peers_;
  std::vector<uint32_t> members_;
  bool has_gaps_ = false;
};

}  // namespace libprof
