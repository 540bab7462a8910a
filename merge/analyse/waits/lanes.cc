#include "merge/analyse/waits/lanes.h"

namespace libprof {

Lanes::Lanes(const Run& run) : by_rank_(run.ranks.size()) {
  for (uint32_t rank = 0; rank < run.ranks.size(); ++rank) {
    const std::vector<ThreadTrace>& threads = run.ranks[rank].threads;
    for (uint32_t thread = 0; thread < threads.size(); ++thread) {
      by_key_.emplace(Key{rank, kNoDevice, threads[thread].os_thread_id}, Add({rank, thread}));
    }
  }
}

uint32_t Lanes::Add(const Lane& lane) {
  by_rank_[lane.rank].push_back(size());
  lanes_.push_back(lane);
  return size() - 1;
}

uint32_t Lanes::FindOrAdd(const Key& key) {
  const auto [entry, added] = by_key_.try_emplace(key, size());
  if (added) Add({.rank = key[0], .is_stream = key[1] != kNoDevice});
  return entry->second;
}

std::optional<uint32_t> Lanes::FindStream(uint32_t rank, uint32_t device, uint32_t stream) const {
  const auto entry = by_key_.find({rank, device, stream});
  return entry != by_key_.end() ? std::optional(entry->second) : std::nullopt;
}

std::optional<uint32_t> Lanes::Main(uint32_t rank) const {
  const auto weight = [&](uint32_t lane) {
    return std::pair(lanes_[lane].thread.has_value(), lanes_[lane].busy_ns);
  };
  std::optional<uint32_t> main;
  for (const uint32_t lane : by_rank_[rank]) {
    if (lanes_[lane].is_stream || lanes_[lane].IsEmpty()) continue;
    if (!main || weight(lane) > weight(*main)) main = lane;
  }
  return main;
}

}  // namespace libprof
