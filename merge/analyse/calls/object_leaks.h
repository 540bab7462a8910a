// MPI's requests, communicators, windows, files and datatypes that are made and never freed.
#pragma once

#include <tsl/robin_map.h>

#include "merge/analyse/call_summary.h"
#include "merge/model/run.h"
#include "merge/model/slices.h"

namespace libprof {

// A site leaks if the least number of its live objects rises in each quarter of a rank's calls.
// Objects that are made once at the start are therefore no leak, and nor are the requests that a
// killed rank had in flight.
class ObjectLeakFinder {
 public:
  ObjectLeakFinder(const RankTrace& rank, const Catalog& catalog);

  void Add(const Slice& slice);
  // With no ranks.
  std::vector<ObjectLeak> Finish();

 private:
  static constexpr size_t kParts = 4;

  struct LiveObjects {
    int64_t live = 0;
    std::array<int64_t, kParts> floors{};
    uint8_t part = 0;  // The last in which it changed.
    ObjectLeak::Kind kind = ObjectLeak::Kind::kRequest;

    void PassTo(size_t later_part);
  };

  void AddObject(const DefinedShape& shape);
  void Make(uint32_t site_index, ObjectLeak::Kind kind);
  void Free(uint32_t site_index);

  const RankTrace& rank_;
  const Catalog& catalog_;
  uint64_t calls_ = 0;
  uint64_t seen_ = 0;
  size_t part_ = 0;
  std::vector<LiveObjects> by_site_;                  // As RankTrace::sites.
  tsl::robin_map<int32_t, uint32_t> origins_;         // Indices into those, by a kHold's tag.
  tsl::robin_map<uint32_t, uint32_t> communicators_;  // Likewise, by those that are live.
};

// Adds one rank's to those of the ranks before it.
void MergeObjectLeaks(uint32_t rank, const std::vector<ObjectLeak>& own,
                      std::map<uint32_t, ObjectLeak>& by_site);

}  // namespace libprof
