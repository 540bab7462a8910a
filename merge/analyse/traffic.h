#pragma once

#include "merge/analyse/tally.h"
#include "merge/read/thread_reader.h"

namespace libprof {

// The data that calls moved. A call's time counts with its first step. Lists have the most bytes
// first.
struct DataMoved {
  // Of what one function sent or, for a collective, gave, with sizes within a power of two.
  struct Sizes : Tally {
    std::string name;
    uint64_t min_bytes = 0;
    uint64_t max_bytes = 0;
  };
  struct Access : Tally {
    std::string name;  // Of the function.
    std::string file;  // Empty for a window.
    bool writes = false;
  };
  struct Pair : Tally {
    uint32_t origin = 0;  // The run's ranks.
    uint32_t target = 0;
  };

  std::vector<Sizes> sizes;
  std::vector<Access> io;
  std::vector<Access> one_sided;
  std::vector<Pair> one_sided_pairs;
};

class TrafficCounter {
 public:
  struct Counts {
    std::vector<std::vector<DataMoved::Sizes>> sizes;  // By function, and by the size's bits.
    // By function, communicator (0 for a window) and whether it writes.
    std::map<std::tuple<uint32_t, uint32_t, bool>, Tally> accesses;
    std::map<std::pair<uint32_t, uint32_t>, Tally> pairs;
  };

  TrafficCounter(const Run& run, const Catalog& catalog) : run_(run), catalog_(catalog) {}

  // Returns the bytes that the call sent, gave, wrote or read.
  uint64_t Add(uint32_t rank, const RunEvent& event, int64_t ns);
  const Counts& counts() const { return counts_; }
  void Absorb(const Counts& other, const Catalog::Translation& ids);
  DataMoved Finish() const;

 private:
  // Widens it to those sizes.
  Tally& SizesOf(uint32_t function, uint64_t min_bytes, uint64_t max_bytes);
  void AddAccess(uint32_t rank, const Shape& shape, int64_t ns);

  const Run& run_;
  const Catalog& catalog_;
  Counts counts_;
};

}  // namespace libprof
