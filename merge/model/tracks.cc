#include "merge/model/tracks.h"

#include <tuple>

namespace libprof {

void Tracks::Add(uint32_t rank, const Key& key, std::optional<uint32_t> thread, bool runs_script) {
  if (!ranks_[rank].by_key.emplace(key, size()).second && !thread) return;
  ranks_[rank].tracks.push_back(size());
  tracks_.push_back({rank, thread, key.device != Key::kOnHost, runs_script, false, key.id});
}

std::optional<uint32_t> Tracks::Find(uint32_t rank, const Key& key) const {
  const auto entry = ranks_[rank].by_key.find(key);
  return entry != ranks_[rank].by_key.end() ? std::optional(entry->second) : std::nullopt;
}

void Tracks::NoteGrowth(uint32_t track) {
  const auto weight = [&](uint32_t any) {
    return std::tuple(tracks_[any].thread.has_value(), tracks_[any].runs_script,
                      tracks_[any].busy_ns, ~any);
  };
  if (tracks_[track].is_stream || tracks_[track].IsEmpty()) return;
  std::optional<uint32_t>& main = ranks_[tracks_[track].rank].main;
  if (main && weight(track) <= weight(*main)) return;
  main = track;
  // A thread that calls both MPI and a framework has a track for each. This one gets all else.
  ranks_[tracks_[track].rank].by_key[{.id = tracks_[track].id}] = track;
}

}  // namespace libprof
