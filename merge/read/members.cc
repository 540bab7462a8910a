#include "merge/read/members.h"

namespace libprof {

namespace {

// The two groups of a spawn are two worlds.
std::pair<uint32_t, uint32_t> SideOf(const RankTrace& trace,
                                     const KnownCommunicator& communicator) {
  return {trace.process.world, communicator.side};
}

}  // namespace

Members::Members(const Run& run) {
  for (const RankTrace& trace : run.ranks) {
    for (const auto& [handle, communicator] : trace.communicators) {
      // Every world of one process has the same key.
      if (trace.process.mpi_alone && communicator.size == 1) continue;
      Group& group = groups_[communicator.key];
      if (!group.ranks.empty() && group.ranks.back() == trace.process.rank) continue;
      group.ranks.push_back(trace.process.rank);
      group.by_own_rank.emplace(communicator.rank,
                                Member{trace.process.rank, SideOf(trace, communicator)});
    }
  }
}

std::span<const uint32_t> Members::Of(uint64_t key) const {
  const auto group = groups_.find(key);
  return group != groups_.end() ? std::span(group->second.ranks) : std::span<const uint32_t>();
}

std::optional<int32_t> Members::Named(const RankTrace& trace, const KnownCommunicator& communicator,
                                      int32_t peer) const {
  const uint32_t peers =
      communicator.remote_size != 0 ? communicator.remote_size : communicator.size;
  if (peer < 0 || static_cast<uint32_t>(peer) >= peers) return std::nullopt;
  if (const int32_t rank = trace.RunRank(peer); communicator.in_world_order && rank >= 0) {
    return rank;
  }
  std::vector<uint32_t> ranks;
  const auto group = groups_.find(communicator.key);
  if (group == groups_.end()) return std::nullopt;
  for (auto [entry, last] = group->second.by_own_rank.equal_range(static_cast<uint32_t>(peer));
       entry != last; ++entry) {
    if (communicator.remote_size == 0 || entry->second.side != SideOf(trace, communicator)) {
      ranks.push_back(entry->second.rank);
    }
  }
  if (ranks.size() != 1) return std::nullopt;
  return static_cast<int32_t>(ranks.front());
}

void FindOpenPeers(Run& run) {
  if (std::ranges::all_of(run.ranks, &RankTrace::finished)) return;
  const Members members(run);
  for (RankTrace& trace : run.ranks) {
    for (ThreadTrace& thread : trace.threads) {
      if (!thread.open_call) continue;
      const int32_t given = thread.open_call->address.peer;
      if (given == kAnyPeer || given == kNullPeer) thread.open_peer = given;
      const KnownCommunicator* known = trace.ByHandle(thread.open_call->communicator_handle);
      if (known != nullptr)
        thread.open_peer = members.Named(trace, *known, given).value_or(thread.open_peer);
    }
  }
}

}  // namespace libprof
