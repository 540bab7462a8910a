#pragma once

#include "merge/analyse/call_summary.h"
#include "merge/model/run.h"
#include "merge/model/slices.h"

namespace libprof {

// Adds up the data that calls moved.
class TrafficCounter {
 public:
  struct Counts {
    std::vector<std::vector<DataMoved::Sizes>> sizes;  // By function, and by the size's bits.
    // By function, communicator (0 for a window) and whether it writes.
    std::map<std::tuple<uint32_t, uint32_t, bool>, Tally> accesses;
    std::map<std::pair<uint32_t, uint32_t>, Tally> pairs;
    std::map<std::pair<uint32_t, uint32_t>, Tally> group_calls;  // By site and communicator.
  };

  explicit TrafficCounter(const Run& run)
      : run_(run), catalog_(run.catalog), has_framework_(run.HasFramework()) {}

  // Returns the bytes that the call sent, gave, wrote or read.
  uint64_t Add(uint32_t rank, const Slice& slice, int64_t ns);
  const Counts& counts() const { return counts_; }
  void Merge(const Counts& other);
  DataMoved Finish() const;

 private:
  // Widens it to those sizes.
  Tally& SizesOf(uint32_t function, uint64_t min_bytes, uint64_t max_bytes);
  void AddAccess(uint32_t rank, const Shape& shape, int64_t ns);

  const Run& run_;
  const Catalog& catalog_;
  const bool has_framework_;
  Counts counts_;
};
LIBPROF_PACK(TrafficCounter::Counts, sizes, accesses, pairs, group_calls)

}  // namespace libprof
