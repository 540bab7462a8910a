#pragma once

#include "merge/analyse/tally.h"
#include "merge/symbols/source_names.h"

namespace libprof {

// Somewhere that time goes.
struct Location {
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
LIBPROF_PACK(Location, kind, name, source)

// Numbers each pair of a rank and a location in which its trace can put it. Those are the rows of
// a Profile, and a rank's are consecutive.
struct RowIndex {
  struct Rank {
    uint32_t first = 0;
    uint32_t count = 0;
    // As RankTrace::sites, the row of each call. The next row is that of the code before it.
    std::vector<uint32_t> of_sites;
    uint32_t program = 0;
    uint32_t untraced = 0;
    uint32_t idle = 0;
    uint32_t first_kernel = 0;  // The others follow as in RankTrace::work_names.

    bool Has(uint32_t row) const { return row - first < count; }
  };

  std::vector<Rank> ranks;
  std::vector<uint32_t> locations;  // By row.
  uint32_t location_count = 0;
};
LIBPROF_PACK(RowIndex::Rank, first, count, of_sites, program, untraced, idle, first_kernel)
LIBPROF_PACK(RowIndex, ranks, locations, location_count)

// What each rank spent in each location. The passes of the analysis fill in a part each.
class Profile {
 public:
  struct Row {
    uint32_t rank = 0;      // An index into Run::ranks.
    uint32_t location = 0;  // An index into locations().
    int64_t own_ns = 0;     // Not waiting.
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

  // It names every site, since those of one line are one location.
  Profile(const Run& run, SourceNames& names);

  const RowIndex& index() const { return index_; }
  Row& operator[](uint32_t row) { return rows_[row]; }
  const std::vector<Row>& rows() const { return rows_; }
  const std::vector<Location>& locations() const { return locations_; }
  const Location& LocationOf(const Row& row) const { return locations_[row.location]; }

  // Drops the rows of locations in which their ranks never were, which voids the index. Returns
  // each old row's new number.
  std::vector<uint32_t> Prune(const Tracks& tracks);

 private:
  uint32_t AddLocation(Location location);
  uint32_t AddRow(uint32_t rank, uint32_t location);

  RowIndex index_;
  std::vector<Row> rows_;
  std::vector<Location> locations_;
};

}  // namespace libprof
