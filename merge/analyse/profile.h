#pragma once

#include "merge/analyse/call_summary.h"
#include "merge/analyse/spread.h"
#include "merge/symbols/source_names.h"

namespace libprof {

// The call at which a stretch of code begins.
struct StretchStart {
  uint32_t call = 0;
  std::string name;
  Source source;
  bool awaits = false;
};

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
  // These are of the code before a call. Each `call` is the location of the call itself.
  uint32_t call = 0;
  std::optional<StretchStart>
      after;                  // Nothing for what is left after a call's first few predecessors.
  bool communicates = false;  // Of a kernel.
  bool awaits = false;  // Its call waits for an operation of torch.distributed with that name.

  bool IsCode() const { return kind == Kind::kBefore || kind == Kind::kProgram; }
  bool IsWork() const { return IsCode() || (kind == Kind::kKernel && !communicates); }
  bool IsStartup() const { return kind == Kind::kCall && InfoOf(name).IsStartup(); }
};
LIBPROF_PACK(StretchStart, call, name, source, awaits)
LIBPROF_PACK(Location, kind, name, source, call, after, communicates, awaits)

// Numbers each pair of a rank and a location in which its trace can put it. Those are the rows of
// a Profile, and a rank's are consecutive.
struct RowIndex {
  // The code between two calls.
  struct Stretch {
    uint32_t after = 0;  // The row of the first call.
    uint32_t row = 0;
  };

  struct Rank {
    uint32_t first = 0;
    uint32_t count = 0;
    // As RankTrace::sites, the row of each call. The next row is that of the code before it, where
    // that is no stretch of its own.
    std::vector<uint32_t> of_sites;
    uint32_t program = 0;
    uint32_t untraced = 0;
    uint32_t idle = 0;
    uint32_t first_kernel = 0;  // The others follow as in RankTrace::work_names.
    bool is_master = false;

    bool Has(uint32_t row) const { return row - first < count; }
  };

  std::vector<Rank> ranks;
  std::vector<uint32_t> locations;  // By row.
  std::vector<uint32_t> sections;   // By location. See FindSections.
  // The stretches that end in a call's row are those from its entry here up to the next row's.
  std::vector<uint32_t> first_stretches;
  std::vector<Stretch> stretches;

  uint32_t RowBetween(uint32_t after, uint32_t call) const {
    for (uint32_t at = first_stretches[call]; at < first_stretches[call + 1]; ++at) {
      if (stretches[at].after == after) return stretches[at].row;
    }
    return call + 1;
  }
};
LIBPROF_PACK(RowIndex::Rank, first, count, of_sites, program, untraced, idle, first_kernel,
             is_master)
LIBPROF_PACK(RowIndex, ranks, locations, sections, first_stretches, stretches)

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
    uint64_t visits = 0;        // In all of the trace.
    Spread passes;              // Of the code before a call: its time, each time that it ran.

    // Of calls. Polls and calls that were dropped have no time of their own.
    uint64_t count = 0;
    uint64_t bytes = 0;
    int64_t time_ns = 0;
    int64_t shortest_ns = std::numeric_limits<int64_t>::max();
    int64_t longest_ns = -1;
  };

  // It names every site, since those of one line are one location.
  Profile(const Run& run, const SiteTotals& totals, const std::vector<uint32_t>& masters,
          SourceNames& names);

  const RowIndex& index() const { return index_; }
  Row& operator[](uint32_t row) { return rows_[row]; }
  const std::vector<Row>& rows() const { return rows_; }
  const std::vector<Location>& locations() const { return locations_; }
  const Location& LocationOf(const Row& row) const { return locations_[row.location]; }
  const std::vector<uint32_t>& sections() const { return index_.sections; }
  uint32_t SectionOf(const Row& row) const { return index_.sections[row.location]; }

  // Drops the rows of locations in which their ranks never were, which invalidates the index,
  // except for its sections. Returns each old row's new number, or kPruned.
  static constexpr uint32_t kPruned = ~uint32_t{0};
  std::vector<uint32_t> Prune(const Tracks& tracks);

 private:
  uint32_t AddLocation(Location location);
  uint32_t AddRow(uint32_t rank, uint32_t location);
  void AddStretches(uint32_t rank, const std::vector<SiteTotal>& totals);

  RowIndex index_;
  std::vector<Row> rows_;
  std::vector<Location> locations_;
  std::map<std::pair<uint32_t, uint32_t>, uint32_t>
      stretches_;  // Locations, by those of their ends.
};

}  // namespace libprof
