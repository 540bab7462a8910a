#pragma once

#include <tsl/robin_map.h>

#include "merge/name/source_names.h"

namespace libprof {

// Somewhere that time goes.
struct CodePlace {
  enum class Kind : uint8_t {
    kCall,      // Inside an MPI function, called from one line.
    kBefore,    // The program's code between such a call and the one before.
    kKernel,    // Or other work on a GPU.
    kProgram,   // The program's code where no MPI call follows.
    kIdle,      // A GPU that has work and has not begun it.
    kUntraced,  // A gap in the trace.
  };

  Kind kind = Kind::kProgram;
  std::string name;  // Of the MPI function, or the kernel.
  Source source;
};

// "the code before MPI_Send at halo.f90:88 in exchange".
std::string Describe(const CodePlace& place);

// What each rank spent in each place. The passes of the analysis fill in a part each.
class Profile {
 public:
  struct Row {
    uint32_t rank = 0;   // An index into Run::ranks.
    uint32_t place = 0;  // An index into places().
    int64_t own_ns = 0;  // Not waiting.
    int64_t critical_ns = 0;
    int64_t wait_ns = 0;
    int64_t caused_ns = 0;      // Ranks' waiting for each other that began here.
    int64_t gpu_caused_ns = 0;  // And their waiting for their GPUs.

    // Of calls. Polls and calls that were dropped have no time of their own.
    uint64_t count = 0;
    uint64_t bytes = 0;
    int64_t time_ns = 0;
    int64_t shortest_ns = std::numeric_limits<int64_t>::max();
    int64_t longest_ns = -1;
  };

  Profile(size_t ranks, const Catalog& catalog, SourceNames& names)
      : catalog_(catalog), names_(names), by_site_(ranks) {}

  // Of kCall. The next row is that of the code before it.
  uint32_t RowOfSite(uint32_t rank, uint32_t site) {
    const auto known = by_site_[rank].find(site);
    return known != by_site_[rank].end() ? known->second : AddSite(rank, site);
  }
  // Of the other kinds. `text` is the Catalog's.
  uint32_t RowOf(uint32_t rank, CodePlace::Kind kind, uint32_t text = 0);

  Row& operator[](uint32_t row) { return rows_[row]; }
  const std::vector<Row>& rows() const { return rows_; }
  const std::vector<CodePlace>& places() const { return places_; }
  const CodePlace& PlaceOf(const Row& row) const { return places_[row.place]; }

 private:
  uint32_t AddSite(uint32_t rank, uint32_t site);
  uint32_t PlaceOfSite(uint32_t site);

  const Catalog& catalog_;
  SourceNames& names_;
  std::vector<Row> rows_;
  std::vector<CodePlace> places_;
  std::vector<tsl::robin_map<uint32_t, uint32_t>> by_site_;  // Rows, by rank.
  tsl::robin_map<uint32_t, uint32_t> site_places_;
  // Sites of one line are one place, whatever their callers and addresses.
  std::map<std::tuple<uint32_t, std::string, std::string, uint32_t>, uint32_t> call_places_;
  std::map<std::pair<CodePlace::Kind, uint32_t>, uint32_t> other_places_;
  std::map<std::pair<uint32_t, uint32_t>, uint32_t> by_place_;  // Rows, with their rank.
};

}  // namespace libprof
