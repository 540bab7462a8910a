// MPI's requests, communicators, windows, files and datatypes that are made and never freed.
#pragma once

#include <array>

#include "merge/name/source_names.h"
#include "merge/read/thread_reader.h"

namespace libprof {

// Those from one site.
struct Pile {
  std::string_view kind;  // As "request".
  std::string function;
  Source source;
  std::vector<uint32_t> ranks;  // Indices into Run::ranks.
  uint64_t count = 0;           // At the end, on the rank that has most.
};

// They pile up where a site's fewest live ones rise in each quarter of a rank's calls. So those
// that are made at the start do not, nor those that a killed rank had in flight.
class PileFinder {
 public:
  PileFinder(const Run& run, const Catalog& catalog);

  void OnEvent(uint32_t rank, const RunEvent& event);
  // The largest first.
  std::vector<Pile> Finish(SourceNames& names) const;

 private:
  static constexpr size_t kParts = 4;

  struct Stock {
    std::string_view kind;
    int64_t live = 0;
    size_t part = 0;  // The last in which it changed.
    std::array<int64_t, kParts> floors{};

    void PassTo(size_t later_part);
    bool PilesUp();
  };
  struct Rank {
    uint64_t calls = 0;
    uint64_t seen = 0;
    tsl::robin_map<uint32_t, Stock> stocks;            // By site.
    tsl::robin_map<int32_t, uint32_t> origins;         // Sites, by a kHold's tag.
    tsl::robin_map<uint32_t, uint32_t> communicators;  // Likewise, by those that are live.

    void Change(uint32_t site, std::string_view kind, int64_t by);
  };

  void AddStep(const Step& step, Rank& rank) const;

  const Catalog& catalog_;
  std::vector<Rank> ranks_;
};

}  // namespace libprof
