// What a run's MPI calls add up to, beside their times. Ranks are indices into Run::ranks, unless
// they are said to be the run's.
#pragma once

#include <array>

#include "merge/analyse/tally.h"
#include "merge/base/pack.h"
#include "merge/symbols/source.h"
#include "proto/events.h"

namespace libprof {

// One rank's calls from one site.
struct SiteTotal : Tally {
  // How often the call before one of them was from some site.
  struct Arrival {
    uint32_t site_index = 0;
    uint32_t count = 0;
  };

  // Polls and calls that were dropped have no time of their own.
  int64_t shortest_ns = kNeverNs;
  int64_t longest_ns = -1;
  // These are of all that the trace has, whatever part of it is analysed. A run of polls is one.
  uint64_t visits = 0;
  std::array<Arrival, 8> arrivals{};  // From the first few sites.

  void NoteArrival(uint32_t site_index) {
    for (Arrival& arrival : arrivals) {
      if (arrival.count != 0 && arrival.site_index != site_index) continue;
      arrival = {site_index, arrival.count + (arrival.count != ~uint32_t{0} ? 1 : 0)};
      return;
    }
  }
};

// By rank, and then as RankTrace::sites.
using SiteTotals = std::vector<std::vector<SiteTotal>>;

struct MessageTotals {
  struct Traffic {
    int32_t from = 0;
    int32_t to = 0;
    uint64_t count = 0;
    uint64_t bytes = 0;
  };

  uint64_t matched = 0;
  uint64_t unmatched_sends = 0;
  uint64_t unmatched_receives = 0;
  uint64_t cut_off = 0;    // Ends whose partner may be in what a rank dropped. They are not those.
  uint64_t backwards = 0;  // Matched, and received before they were sent.
  uint64_t unmatched_wildcards = 0;  // Of the receives. Each may have taken any message.
  std::vector<Traffic> matrix;       // By sender, then receiver.
};
LIBPROF_PACK(MessageTotals, matched, unmatched_sends, unmatched_receives, cut_off, backwards,
             unmatched_wildcards, matrix)

// The data that calls moved. A call's time counts with its first operation. Lists have the most
// bytes first.
struct DataMoved {
  // Of what one function sent or, for a collective, gave, with sizes within a power of two.
  struct Sizes : Tally {
    std::string name;
    uint64_t min_bytes = 0;
    uint64_t max_bytes = 0;

    LIBPROF_PACK_WITH_BASE(Tally, name, min_bytes, max_bytes)
  };
  struct Access : Tally {
    std::string name;  // Of the function.
    std::string file;  // Empty for a window.
    bool writes = false;

    LIBPROF_PACK_WITH_BASE(Tally, name, file, writes)
  };
  struct Pair : Tally {
    uint32_t origin = 0;  // The run's ranks.
    uint32_t target = 0;
  };

  // Of one line's calls of torch.distributed on one process group. It has no time, since they are
  // waited for elsewhere.
  struct GroupCalls : Tally {
    std::string name;
    std::string group;
    uint32_t members = 0;
    std::string datatype;
    Source source;

    LIBPROF_PACK_WITH_BASE(Tally, name, group, members, datatype, source)
  };

  std::vector<GroupCalls> group_calls;
  std::vector<Sizes> sizes;
  std::vector<Access> io;
  std::vector<Access> one_sided;
  std::vector<Pair> one_sided_pairs;
};
LIBPROF_PACK(DataMoved, group_calls, sizes, io, one_sided, one_sided_pairs)

// MPI's objects from one site that are made and never freed.
struct ObjectLeak {
  enum class Kind : uint8_t { kCommunicator, kWindow, kFile, kRequest, kDatatype };

  Kind kind = Kind::kRequest;
  uint32_t site = 0;
  std::vector<uint32_t> ranks;
  uint64_t count = 0;  // At the end, on the rank that has most.
};
LIBPROF_PACK(ObjectLeak, kind, site, ranks, count)

// As JSON has it.
inline std::string_view NameOf(ObjectLeak::Kind kind) {
  constexpr auto kNames =
      std::to_array<std::string_view>({"communicator", "window", "file", "request", "datatype"});
  return kNames.at(static_cast<size_t>(kind));
}

// Where a rank that did not finish MPI_Finalize was at the end of its trace.
struct LastSeen {
  enum class State : uint8_t { kAborting, kOutside, kInside };

  State state = State::kOutside;
  Shape shape;  // Of the call that it is in, or else of its last. Site 0 if that is not known.
  int64_t since_ns = 0;
};

// Of the ranks that aborted or died.
struct FirstToStop {
  // The run's. Nothing if several stopped together, after a long wait.
  std::optional<uint32_t> rank;
  bool certain = false;  // Otherwise several stopped together, and it is the likeliest.
  LastSeen where;
  bool aborted = false;
  std::optional<int> exit_status;
};

// The latest of a rank's calls, in a ring.
struct RecentCalls {
  struct Call {
    uint32_t site = 0;
    bool unfinished = false;
    int64_t begin_ns = 0;
  };

  std::array<Call, 5> calls;
  uint64_t count = 0;
};

}  // namespace libprof
