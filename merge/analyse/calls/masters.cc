#include "merge/analyse/calls/masters.h"

#include "merge/analyse/spread.h"

namespace libprof {
namespace {

// The ranks that idle beside busy ones, and send to more than half of them.
std::vector<uint32_t> IdleHubs(const Run& run, const std::vector<RankRole>& roles,
                               const MessageTotals& messages) {
  std::vector<int64_t> works_ns(roles.size());
  std::ranges::transform(roles, works_ns.begin(), &RankRole::work_ns);
  const int64_t usual_ns = Median(works_ns);
  std::vector<size_t> receivers(roles.size());
  for (const MessageTotals::Traffic& cell : messages.matrix) {
    if (const std::optional<uint32_t> from = run.Find(cell.from); from && cell.to != cell.from)
      ++receivers[*from];
  }
  std::vector<uint32_t> hubs;
  for (uint32_t rank = 0; rank < roles.size(); ++rank) {
    if (roles[rank].work_ns < usual_ns / 8 && usual_ns > roles[rank].run_ns / 5 &&
        2 * receivers[rank] > run.world_size)
      hubs.push_back(rank);
  }
  return hubs;
}

}  // namespace

void ReplyCounter::NoteSend(int32_t peer) {
  if (std::exchange(asker_, kNoPeer) != peer) return;
  ++replies_;
  has_several_ = has_several_ || (answered_ != kNoPeer && answered_ != peer);
  answered_ = peer;
}

std::vector<uint32_t> FindMasters(const Run& run, const std::vector<RankRole>& roles,
                                  const MessageTotals& messages) {
  std::vector<uint32_t> candidates;
  for (uint32_t rank = 0; rank < roles.size(); ++rank) {
    if (roles[rank].answers_on_demand) candidates.push_back(rank);
  }
  if (candidates.empty()) candidates = IdleHubs(run, roles, messages);
  const auto is_candidate = [&](int32_t rank) {
    const std::optional<uint32_t> index = run.Find(rank);
    return index && std::ranges::binary_search(candidates, *index);
  };
  uint64_t theirs = 0;
  uint64_t others = 0;
  for (const MessageTotals::Traffic& cell : messages.matrix)
    (is_candidate(cell.from) || is_candidate(cell.to) ? theirs : others) += cell.count;
  if (3 * candidates.size() > run.world_size || others > theirs / 10) candidates.clear();
  return candidates;
}

}  // namespace libprof
