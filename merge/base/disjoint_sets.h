#pragma once

#include <cstdint>
#include <numeric>
#include <vector>

namespace libprof {

// A union-find forest over the numbers below `size`. Each number begins in a set of its own.
class DisjointSets {
 public:
  explicit DisjointSets(size_t size) : parents_(size) {
    std::iota(parents_.begin(), parents_.end(), 0);
  }

  // Returns the same number for all members of one set.
  uint32_t Find(uint32_t member) {
    while (parents_[member] != member) member = parents_[member] = parents_[parents_[member]];
    return member;
  }

  void Join(uint32_t one, uint32_t other) {
    const uint32_t root = Find(other);
    parents_[Find(one)] = root;
  }

 private:
  std::vector<uint32_t> parents_;
};

}  // namespace libprof
