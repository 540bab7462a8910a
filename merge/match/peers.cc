#include "merge/match/peers.h"

#include "merge/read/members.h"

namespace libprof {

Peers::Peers(const Run& run, bool all_have_gaps)
    : peers_(run.ranks.back().process.rank + size_t{1}) {
  for (uint32_t index = 0; index < run.ranks.size(); ++index) {
    const RankTrace& rank = run.ranks[index];
    peers_[rank.process.rank] = {index, true, rank.has_gaps || all_have_gaps};
    has_gaps_ = has_gaps_ || rank.has_gaps || all_have_gaps;
  }
  const Members holders(run);
  const auto untraced = static_cast<uint32_t>(run.missing_ranks.size() + run.unlisted_ranks.size());
  for (const Catalog::Communicator& communicator : run.catalog.communicators()) {
    uint32_t members = holders.AreTooMany(communicator) ? 0 : communicator.size;
    if (members >= run.world_size) members -= std::min(members, untraced);
    members_.push_back(members);
  }
}

}  // namespace libprof
