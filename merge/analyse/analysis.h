// What the report says beyond totals: who waited, whose fault that was, and on which line. Ranks
// are indices into Run::ranks, places are indices into Analysis::places, and lists have the longest
// first.
#pragma once

#include "merge/analyse/traffic.h"
#include "merge/analyse/waits/replay.h"

namespace libprof {

struct PlaceTime {
  uint32_t place = 0;
  int64_t time_ns = 0;
};

struct RankAnalysis {
  int64_t traced_ns = 0;  // Between MPI's start and its end, less the gaps in the trace.
  std::optional<int64_t> compute_ns;  // As Efficiency takes it.
  int64_t wait_ns = 0;                // For other ranks, of its lane that waited longest.
  int64_t gpu_wait_ns = 0;            // For its GPUs, likewise.
  int64_t caused_ns = 0;              // All lanes' waiting for other ranks that began on it.
  int64_t gpu_caused_ns = 0;
  int64_t critical_ns = 0;
  int64_t collective_ns = 0;      // In the calls that make collectives, waiting included.
  std::vector<PlaceTime> causes;  // The first few places of both kinds of waiting.
};

// Of one site, or of all of a function's.
struct CallTotal {
  uint32_t place = 0;
  uint64_t count = 0;
  uint64_t bytes = 0;
  int64_t time_ns = 0;
  int64_t wait_ns = 0;
  int64_t shortest_ns = kNeverNs;
  int64_t longest_ns = -1;  // Below 0 if no call has a time of its own.
  Spread ranks;             // Of those that made any.
};

// Of all ranks together.
struct PlaceTotal {
  int64_t own_ns = 0;  // Not waiting.
  int64_t wait_ns = 0;
  int64_t critical_ns = 0;
};

struct CauseTotal : PlaceTime {
  int64_t gpu_ns = 0;  // The part that is waiting for a GPU.
  uint32_t rank = 0;   // That has the most of it.
  int64_t rank_ns = 0;
};

struct CriticalPath {
  struct Part : PlaceTime {
    int64_t imbalance_ns = 0;  // Beyond the ranks' mean time there.
  };
  struct Region {
    std::string name;
    int64_t time_ns = 0;
    int64_t own_ns = 0;  // The part that is in no range that began later.
  };

  int64_t time_ns = 0;
  std::vector<Part> parts;
  std::vector<Region> regions;
};

struct Efficiency {
  struct SlowRank {
    uint32_t rank = 0;
    int64_t extra_ns = 0;  // Beyond the median.
  };
  struct SlowHost {
    std::string host;
    std::vector<uint32_t> ranks;
    int64_t extra_ns = 0;  // Of its mean rank, beyond the median host's.
  };

  std::string unavailable;  // If not empty, why there is none.
  bool of_gpus = false;     // Compute is the GPUs' time, since the ranks hardly use MPI.
  int64_t run_ns = 0;
  Spread compute;
  int64_t median_ns = 0;
  std::vector<SlowRank> slow_ranks;
  std::vector<SlowHost> slow_hosts;

  double LoadBalance() const { return compute.mean_ns / static_cast<double>(compute.max_ns); }
  double Communication() const {
    return static_cast<double>(compute.max_ns) / static_cast<double>(run_ns);
  }
};

struct FunctionTime {
  Samples::Chain chain;
  int64_t time_ns = 0;
};

struct Verdict {
  static constexpr int64_t kLeastNs = 5'000'000;  // Less is noise.

  enum class Kind : uint8_t {
    kLateRank,  // Waiting that begins on some of the ranks.
    kWaiting,   // Waiting that begins on all alike.
    kSlowRank,  // Ranks that compute longer, where nobody waits for them before the end.
    kMpiTime,   // In MPI, and not waiting.
    kGpuWait,
    kWarmUp,
    kSlowSteps,
  };

  Kind kind = Kind::kWaiting;
  int64_t time_ns = 0;          // What it costs all ranks together.
  std::vector<uint32_t> ranks;  // Ascending.
  std::optional<uint32_t> place;
  int64_t place_ns = 0;  // For kMpiTime and kGpuWait, the part in that place.
  int64_t delay_ns = 0;  // How much longer than the others each of those ranks takes.
  bool moves = false;    // They are late in turn.
  std::string host;      // If they are a slow host's.
  std::vector<FunctionTime> functions;  // In which the extra time was sampled.
  bool off_cpu = false;                 // Samples were taken, and hardly any fell in that time.
  int64_t whole_ns = 0;                 // Of which `time_ns` is given as a share.
};

// Frames outermost first, and then the MPI function if it is a call's.
struct PathTime {
  std::vector<std::string> frames;
  bool is_call = false;
  int64_t time_ns = 0;
};

struct Analysis {
  std::unique_ptr<Dependencies> found;
  std::vector<CodePlace> places;
  std::vector<PlaceTotal> place_totals;
  std::vector<RankAnalysis> ranks;
  int64_t traced_ns = 0;  // These are the sums over the ranks.
  int64_t wait_ns = 0;
  std::vector<CallTotal> sites;
  std::map<std::string, CallTotal> functions;
  DataMoved data;
  std::vector<WaitTotal> waits;
  std::vector<CauseTotal> causes;
  CriticalPath critical_path;
  Efficiency efficiency;
  Steps steps;
  uint64_t samples = 0;
  std::vector<FunctionTime> sampled;  // By the innermost function alone.
  std::vector<PathTime> paths;
  std::vector<Verdict> verdicts;
  std::optional<TimeChart> chart;
};

}  // namespace libprof
