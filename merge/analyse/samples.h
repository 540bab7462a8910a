#pragma once

#include <tsl/robin_map.h>

#include "merge/analyse/profile.h"

namespace libprof {

// Where the samples between MPI calls fell.
class Samples {
 public:
  // A function and its nearest callers, innermost first. The C library and the like are not counted
  // apart from the function that called them.
  using Chain = std::vector<std::string>;

  struct Time {
    int64_t all_ns = 0;
    int64_t critical_ns = 0;
    uint64_t count = 0;
  };

  explicit Samples(SourceNames& names) : names_(names) {}

  // Of some samples of one stack. `row` is the Profile's.
  void Add(uint32_t row, uint32_t stack, const Time& added);

  uint64_t count() const { return count_; }
  const std::vector<Chain>& chains() const { return chains_; }
  // By row, and then by an index into chains().
  const std::map<std::pair<uint32_t, uint32_t>, Time>& times() const { return times_; }
  const std::map<uint32_t, int64_t>& by_stack() const { return by_stack_; }

 private:
  uint32_t ChainOf(uint32_t stack);

  SourceNames& names_;
  uint64_t count_ = 0;
  std::vector<Chain> chains_;
  std::map<Chain, uint32_t> chain_ids_;
  tsl::robin_map<uint32_t, uint32_t> stack_chains_;
  std::map<std::pair<uint32_t, uint32_t>, Time> times_;
  std::map<uint32_t, int64_t> by_stack_;
};

}  // namespace libprof
