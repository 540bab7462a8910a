// What the report says beyond totals: who waited, whose fault that was, and on which line. Ranks
// are indices into Run::ranks, locations are indices into Analysis::locations, and lists have the
// longest first.
#pragma once

#include "merge/analyse/call_summary.h"
#include "merge/analyse/profile.h"
#include "merge/analyse/samples.h"
#include "merge/analyse/step_times.h"
#include "merge/analyse/thread_summary.h"
#include "merge/analyse/time_chart.h"
#include "merge/model/edges.h"

namespace libprof {

struct LocationTime {
  uint32_t location = 0;
  int64_t time_ns = 0;
};

struct TrackTimes {
  int64_t wait_ns = 0;  // For other ranks.
  int64_t gpu_wait_ns = 0;
  int64_t untraced_ns = 0;
};

struct WaitTotal {
  WaitKind kind = WaitKind::kLateSender;
  uint32_t rank = 0;
  uint32_t caused_by = 0;
  uint64_t count = 0;
  int64_t time_ns = 0;
};

struct RankAnalysis {
  int64_t traced_ns = 0;  // Between MPI's start and its end, less the gaps in the trace.
  std::optional<int64_t> compute_ns;  // As Efficiency takes it.
  int64_t wait_ns = 0;                // For other ranks, of its track that waited longest.
  int64_t gpu_wait_ns = 0;            // For its GPUs, likewise.
  int64_t caused_ns = 0;              // All tracks' waiting for other ranks that began on it.
  int64_t gpu_caused_ns = 0;
  int64_t critical_ns = 0;
  int64_t collective_ns = 0;         // In the calls that make collectives, waiting included.
  std::vector<LocationTime> causes;  // The first few locations of both kinds of waiting.
};

// Of one site, or of all of a function's.
struct CallTotal {
  uint32_t location = 0;
  uint64_t count = 0;
  uint64_t bytes = 0;
  int64_t time_ns = 0;
  int64_t wait_ns = 0;
  int64_t shortest_ns = kNeverNs;
  int64_t longest_ns = -1;  // Below 0 if no call has a time of its own.
  Spread ranks;             // Of those that made any.
};

// Of all ranks together.
struct LocationTotal {
  int64_t own_ns = 0;  // Not waiting.
  int64_t wait_ns = 0;
  int64_t critical_ns = 0;
};

struct CauseTotal : LocationTime {
  int64_t gpu_ns = 0;  // The part that is waiting for a GPU.
  uint32_t rank = 0;   // That has the most of it.
  int64_t rank_ns = 0;
};

struct CriticalPath {
  struct Part : LocationTime {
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

  Diagnostic unavailable;  // If not empty, why there is none.
  bool of_gpus = false;    // Compute is the GPUs' time, since the ranks hardly use MPI.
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

struct Finding {
  static constexpr int64_t kLeastNs = 5'000'000;  // Less is noise.

  enum class Kind : uint8_t {
    kLateRank,  // Waiting that begins on some of the ranks.
    kWaiting,   // Waiting that begins on all alike.
    kSlowRank,  // Ranks that compute longer, where nobody waits for them before the end.
    kMpiTime,   // In MPI, and not waiting.
    kGpuWait,
    kWarmUp,
    kSlowSteps,
    kIo,
    kBinding,  // Threads that wait for a core.
    kThreadImbalance,
    kSerialSection,
    kPageFaults,
    kOutsideMpi,
    kHotspot,
  };
  // Of a late rank's extra time.
  enum class Cause : uint8_t { kCompute, kIo, kBlocked, kPreempted, kGc, kGpu };

  Kind kind = Kind::kWaiting;
  int64_t time_ns = 0;          // What it costs all ranks together.
  std::vector<uint32_t> ranks;  // Ascending.
  std::optional<uint32_t> location;
  int64_t location_ns = 0;  // For kMpiTime and kGpuWait, the part in that location.
  int64_t delay_ns = 0;     // How much longer than the others each of those ranks takes.
  bool moves = false;       // They are late in turn.
  std::string host;         // If they are a slow host's.
  std::vector<FunctionTime> functions;  // In which the extra time, or the lost time, was sampled.
  std::optional<Cause> cause;
  std::string file;                // That takes most of the I/O.
  std::optional<uint32_t> region;  // An index into ThreadSummary::regions.
  int64_t whole_ns = 0;            // Of which `time_ns` is given as a share.
};

// Frames outermost first, and then the MPI function if it is a call's.
struct PathTime {
  std::vector<std::string> frames;
  bool is_call = false;
  int64_t time_ns = 0;
};

struct Analysis {
  Tracks tracks;
  // For each rank, how long its GPUs ran anything but NCCL's kernels.
  std::map<uint32_t, int64_t> gpu_compute_ns;
  std::vector<Location> locations;
  std::vector<LocationTotal> location_totals;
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
  SampleSummary samples;
  ThreadSummary threads;
  std::vector<PathTime> paths;
  std::vector<Finding> findings;
  std::optional<TimeChart> chart;
};

LIBPROF_PACK(RankAnalysis, traced_ns, compute_ns, wait_ns, gpu_wait_ns, caused_ns, gpu_caused_ns,
             critical_ns, collective_ns, causes)
LIBPROF_PACK(CriticalPath::Region, name, time_ns, own_ns)
LIBPROF_PACK(CriticalPath, time_ns, parts, regions)
LIBPROF_PACK(Efficiency::SlowHost, host, ranks, extra_ns)
LIBPROF_PACK(Efficiency, unavailable, of_gpus, run_ns, compute, median_ns, slow_ranks, slow_hosts)
LIBPROF_PACK(FunctionTime, chain, time_ns)
LIBPROF_PACK(Finding, kind, time_ns, ranks, location, location_ns, delay_ns, moves, host, functions,
             cause, file, region, whole_ns)
LIBPROF_PACK(PathTime, frames, is_call, time_ns)
LIBPROF_PACK(Analysis, tracks, gpu_compute_ns, locations, location_totals, ranks, traced_ns,
             wait_ns, sites, functions, data, waits, causes, critical_path, efficiency, steps,
             samples, threads, paths, findings, chart)

}  // namespace libprof
