#pragma once

#include <map>
#include <span>

#include "merge/model/run.h"

namespace libprof {

// Who is in each communicator, as far as the ranks' own definitions tell. Ranks are the run's.
class Members {
 public:
  explicit Members(const Run& run);

  // Ascending. Those with no trace, or no definition of it in the frames read, are absent.
  std::span<const uint32_t> Of(uint64_t key) const;

  // Two communicators that span spawned worlds may share a key, and then have too many members.
  bool AreTooMany(const Catalog::Communicator& communicator) const {
    return Of(communicator.key).size() > communicator.size;
  }
  // Whom a peer argument of `trace` on that communicator means, if that is known.
  std::optional<int32_t> Named(const RankTrace& trace, const KnownCommunicator& communicator,
                               int32_t peer) const;

 private:
  struct Member {
    uint32_t rank;
    std::pair<uint32_t, uint32_t> side;
  };
  struct Group {
    std::vector<uint32_t> ranks;
    std::multimap<uint32_t, Member> by_own_rank;
  };

  std::map<uint64_t, Group> groups_;
};

// Sets ThreadTrace::open_peer.
void FindOpenPeers(Run& run);

}  // namespace libprof
