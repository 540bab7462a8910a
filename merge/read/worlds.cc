#include "merge/read/worlds.h"

#include <fmt/format.h>

#include <map>

#include "merge/base/error.h"
#include "merge/base/formatter.h"
#include "proto/format.h"

namespace libprof {
namespace {

struct Side {
  RankTrace* trace;
  const LinkInfo* link;
};

// The two ends of one call of MPI_Comm_spawn.
using Group = std::vector<Side>;

uint64_t UnixNs(const Group& group) {
  return std::ranges::min(group, {}, [](const Side& side) { return side.link->unix_ns; })
      .link->unix_ns;
}

void SetPeer(const Side& side, uint32_t index, uint32_t rank) {
  const uint64_t peer = uint64_t{side.link->first_peer} + index;
  const uint32_t world_size = side.trace->process.world_size;
  if (index >= side.link->size || peer < world_size || peer >= kMaxRanks) return;
  std::vector<int32_t>& ranks = side.trace->linked_ranks;
  if (peer - world_size >= ranks.size()) ranks.resize(peer - world_size + 1, kUnknownPeer);
  ranks[peer - world_size] = static_cast<int32_t>(rank);
}

void Connect(const Group& parents, const Group& children) {
  const RankTrace& first = *children.front().trace;
  for (const Side& parent : parents) {
    for (uint32_t i = 0; i < first.process.world_size; ++i)
      SetPeer(parent, i, first.first_rank + i);
    for (const Side& child : children)
      SetPeer(child, parent.link->rank, parent.trace->process.rank);
  }
}

void Renumber(Run& run) {
  for (size_t i = 0; i < run.ranks.size(); ++i) {
    RankTrace& trace = run.ranks[i];
    if (i == 0 || trace.process.world != run.ranks[i - 1].process.world) {
      run.world_size += trace.process.world_size;
    }
    if (run.world_size > kMaxRanks) {
      throw Error(fmt::format("{} has more than the limit of {} ranks", Show(run.folder),
                              Count(kMaxRanks)));
    }
    trace.first_rank = run.world_size - trace.process.world_size;
    trace.process.rank += trace.first_rank;
  }
}

}  // namespace

// Neither side of a spawn knows a name for the other. But a launcher numbers worlds as it starts
// them, so the nth spawn made the nth world.
void JoinWorlds(Run& run) {
  Renumber(run);
  std::map<uint64_t, Group> by_call;
  std::map<uint32_t, Group> worlds;
  for (RankTrace& trace : run.ranks) {
    for (const LinkInfo& link : trace.links) {
      (link.spawn != 0 ? by_call[link.spawn] : worlds[trace.process.world])
          .push_back({&trace, &link});
    }
  }
  std::multimap<uint64_t, const Group*> calls;
  for (const auto& [spawn, parents] : by_call) calls.emplace(UnixNs(parents), &parents);

  const auto fits = [](const auto& call, const auto& world) {
    return call.second->front().link->size == world.second.front().trace->process.world_size;
  };
  if (!std::ranges::equal(calls, worlds, fits)) {
    run.warnings.push_back(fmt::format(
        "the run has {} and {}, which could not be paired, so messages between them are unmatched. "
        "The other side may be a run of its own, or may have lacked the preload.",
        Count(calls.size(), "spawn call"), Count(worlds.size(), "spawned world")));
    return;
  }
  auto world = worlds.begin();
  for (const auto& [unix_ns, parents] : calls) Connect(*parents, (world++)->second);
}

}  // namespace libprof
