#pragma once

#include <tsl/robin_map.h>

#include <algorithm>
#include <span>
#include <vector>

#include "proto/scatter.h"

namespace libprof {

// Collects the members' parts of each collective, of MPI or of NCCL. All members give one the same
// key, which is made from its communicator and its number there.
template <typename Key, typename Part, typename Hash = Scatter>
class CollectiveMatcher {
 public:
  // Calls `close(key, parts, true)` once the collective has that many parts, and forgets it.
  template <typename Close>
  void Add(const Key& key, const Part& part, size_t members, Close close) {
    const auto [entry, added] = open_.try_emplace(key);
    Open& open = entry.value();
    if (added) open.age = opened_++;
    if (added && !spare_.empty()) {
      open.parts = std::move(spare_.back());
      spare_.pop_back();
    }
    open.parts.push_back(part);
    ++held_;
    if (open.parts.size() < members) return;
    close(key, std::span(open.parts), true);
    Forget(key, open);
  }

  // How many parts wait for others.
  size_t held() const { return held_; }

  // A member that has stopped, or has no trace, leaves all later collectives open. These give up on
  // them, oldest first, and call `close(key, parts, false)`.
  template <typename Close>
  void CloseOlderHalf(Close close) {
    CloseOldest((open_.size() + 1) / 2, close);
  }
  template <typename Close>
  void CloseAll(Close close) {
    CloseOldest(open_.size(), close);
  }

 private:
  static constexpr size_t kFewParts = 8;
  static constexpr size_t kMaxSpareParts = 1024;

  struct Open {
    uint64_t age = 0;
    std::vector<Part> parts;
  };

  template <typename Close>
  void CloseOldest(size_t count, Close close) {
    std::vector<std::pair<uint64_t, Key>> by_age;
    for (const auto& [key, open] : open_) by_age.emplace_back(open.age, key);
    std::ranges::sort(by_age, {}, &std::pair<uint64_t, Key>::first);
    for (const auto& [age, key] : std::span(by_age).first(count)) {
      Open& open = open_.at(key);
      close(key, std::span(open.parts), false);
      Forget(key, open);
    }
  }

  void Forget(const Key& key, Open& open) {
    held_ -= open.parts.size();
    open.parts.clear();
    if (open.parts.capacity() <= kFewParts ||
        (spare_.size() + 1) * open.parts.capacity() <= kMaxSpareParts)
      spare_.push_back(std::move(open.parts));
    open_.erase(key);
  }

  tsl::robin_map<Key, Open, Hash> open_;
  std::vector<std::vector<Part>> spare_;  // Empty, with their memory.
  uint64_t opened_ = 0;
  size_t held_ = 0;
};

// `communicator` is the Catalog's.
inline uint64_t KeyOfCollective(uint32_t communicator, uint32_t number) {
  return uint64_t{communicator} << 32 | number;
}

}  // namespace libprof
