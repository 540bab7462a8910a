// What the report says beyond totals: who waited, whose fault that was, and on which line. Ranks
// are indices into Run::ranks, locations are indices into Analysis::locations, and lists have the
// longest first.
#pragma once

#include "merge/analyse/call_summary.h"
#include "merge/analyse/profile.h"
#include "merge/analyse/samples.h"
#include "merge/analyse/scenario.h"
#include "merge/analyse/step_times.h"
#include "merge/analyse/thread_summary.h"
#include "merge/analyse/time_chart.h"
#include "merge/analyse/training_summary.h"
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
  int64_t outside_ns = 0;        // Of its own, outside its slices.
  int64_t between_polls_ns = 0;  // Its waiting and sleeping in loops of polls, outside the calls.
  std::optional<int64_t> released_ns;  // When its wait in MPI_Finalize ended.
};

struct WaitTotal {
  WaitKind kind = WaitKind::kLateSender;
  uint32_t rank = 0;
  uint32_t caused_by = 0;
  uint64_t count = 0;
  int64_t time_ns = 0;
};

struct RankAnalysis {
  bool is_shown = true;  // Otherwise it is only compared with, and may be a cause.
  // From MPI's start until the last rank came to its end, as far as that is analysed.
  int64_t traced_ns = 0;
  int64_t outside_ns = 0;             // Its main thread's time outside MPI and its waits, likewise.
  int64_t main_wait_ns = 0;           // And its waits, of any kind.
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
  uint32_t section = 0;  // See FindSections.
};

struct CauseTotal : LocationTime {
  int64_t gpu_ns = 0;  // The part that is waiting for a GPU.
  uint32_t rank = 0;   // That has the most of it.
  int64_t rank_ns = 0;
};

struct CriticalPath {
  struct Part : LocationTime {
    int64_t imbalance_ns = 0;  // What balancing would save at most.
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
  std::optional<int64_t> ideal_ns;  // The run, replayed on a network that takes no time.

  double LoadBalance() const { return compute.mean_ns / static_cast<double>(compute.max_ns); }
  // With `ideal_ns`, these two are the factors of Communication.
  double Serialisation() const {
    return static_cast<double>(compute.max_ns) / static_cast<double>(ideal_ns.value_or(run_ns));
  }
  double Transfer() const {
    return static_cast<double>(ideal_ns.value_or(run_ns)) / static_cast<double>(run_ns);
  }
  double Communication() const {
    return static_cast<double>(compute.max_ns) / static_cast<double>(run_ns);
  }
};

struct FunctionTime {
  Samples::Chain chain;
  int64_t time_ns = 0;
  // The other ranks reach it through the same caller, so it takes the next one to tell them apart.
  bool needs_second_caller = false;
};

// A range, or a function of a script, that takes longer on some ranks.
struct UnevenRange {
  std::string name;
  std::vector<uint32_t> ranks;
  int64_t usual_ns = 0;  // In all, on the median rank.
  int64_t extra_ns = 0;  // Of the mean of those ranks.
  Source source;         // Of a function: its line with the most of that.
};

struct Finding {
  static constexpr int64_t kLeastNs = 5'000'000;  // Less is noise.

  enum class Kind : uint8_t {
    kLateRank,  // Waiting that begins on some of the ranks.
    kWaiting,   // Waiting that begins on all alike.
    kSlowRank,  // Ranks that compute longer, where nobody waits for them before the end.
    kPipeline,  // Ranks with equal work that wait for their turns.
    kSlowRegion,
    kMpiTime,  // In MPI, and not waiting.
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
    kDataLoading,  // On all ranks alike.
    kCompilation,
  };
  // Of a late rank's extra time.
  enum class Cause : uint8_t { kCompute, kIo, kBlocked, kPreempted, kGc, kGpu, kDataLoading };

  Kind kind = Kind::kWaiting;
  int64_t time_ns = 0;          // What it costs all ranks together.
  std::vector<uint32_t> ranks;  // Ascending.
  std::optional<uint32_t> location;
  int64_t location_ns = 0;         // The part in that location. 0 if that is not known.
  int64_t delay_ns = 0;            // How much longer than the others each of those ranks takes.
  std::optional<int64_t> gain_ns;  // How much shorter the run would be with it fixed.
  Diagnostic gain_unavailable;
  bool moves = false;                   // They are late in turn.
  std::string host;                     // If they are a slow host's.
  std::vector<FunctionTime> functions;  // In which the extra time, or the lost time, was sampled.
  std::optional<Cause> cause;
  std::string file;                   // That takes most of the I/O.
  std::optional<uint32_t> region;     // An index into ThreadSummary::regions.
  std::optional<uint32_t> range;      // One into Analysis::uneven_ranges.
  bool is_unsure = false;             // The samples only suggest its function.
  bool is_from_totals = false;        // Of the whole run, and not from the waits.
  bool is_master = false;             // Then `delay_ns` is all of its work.
  bool is_from_gpu_waits = false;     // The other hosts were held up in calls that show no waiting.
  std::vector<uint32_t> light_ranks;  // The others, where those are the few.
  int64_t longest_task_ns = 0;        // Not 0 if the delay is one task of a master's.
  int64_t usual_task_ns = 0;
  std::optional<Phase> phase;  // That has most of its extra time,
  int64_t phase_ns = 0;        // how long the median of its ranks is in that,
  int64_t usual_phase_ns = 0;  // and how long the median of the others.

  // Such extra time is to be got rid of, where other work is to be shared out.
  bool IsWaste() const {
    return is_from_gpu_waits || cause == Cause::kIo || cause == Cause::kPreempted ||
           cause == Cause::kGc || cause == Cause::kDataLoading || phase == Phase::kCheckpoint ||
           phase == Phase::kCompilation;
  }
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
  std::vector<uint32_t> masters;  // The ranks that hand out tasks, ascending.
  bool is_on_demand = false;      // Each task goes to whichever worker is free.
  int64_t traced_ns = 0;          // These are the sums over the ranks that are shown.
  int64_t wait_ns = 0;
  int64_t analysed_ns = 0;    // The longest rank's traced time.
  double analysed_share = 1;  // That, of all its time.
  bool is_kept_part = false;  // The totals cover more than that, since the rest was dropped.
  bool is_narrowed = false;   // In time, by the user.
  bool has_region = false;
  bool has_framework = false;     // Its calls are a training framework's, and not MPI's.
  bool sees_all_waiting = false;  // Of every rank, up to its end.
  Diagnostic waits_unavailable;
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
  TrainingSummary training;
  std::vector<PathTime> paths;
  std::vector<UnevenRange> uneven_ranges;  // Only where no waits are known.
  std::vector<Finding> findings;
  int64_t whole_ns = 0;                  // Of which the findings' times are shares,
  int64_t whole_run_ns = 0;              // and their gains.
  std::vector<Diagnostic> caveats;       // Why the gains are weak.
  std::optional<Prediction> prediction;  // Of a scenario.
  std::optional<TimeChart> chart;

  // What the sentences call the time in calls.
  std::string_view CallsLabel() const { return has_framework ? "communication" : "MPI"; }
  // One that shares in the run's work, unlike a master or a data loader.
  bool IsWorker(uint32_t rank) const {
    const RankAnalysis& own = ranks[rank];
    return (own.compute_ns || own.wait_ns != 0 || own.caused_ns != 0) &&
           !std::ranges::binary_search(masters, rank);
  }
  // Less that of the masters, who wait by design.
  int64_t UnwantedWaitNs() const {
    int64_t ns = wait_ns;
    for (const uint32_t rank : masters) ns -= ranks[rank].is_shown ? ranks[rank].wait_ns : 0;
    return ns;
  }
};

LIBPROF_PACK(UnevenRange, name, ranks, usual_ns, extra_ns, source)
LIBPROF_PACK(RankAnalysis, is_shown, traced_ns, outside_ns, main_wait_ns, compute_ns, wait_ns,
             gpu_wait_ns, caused_ns, gpu_caused_ns, critical_ns, collective_ns, causes)
LIBPROF_PACK(CriticalPath::Region, name, time_ns, own_ns)
LIBPROF_PACK(CriticalPath, time_ns, parts, regions)
LIBPROF_PACK(Efficiency::SlowHost, host, ranks, extra_ns)
LIBPROF_PACK(Efficiency, unavailable, of_gpus, run_ns, compute, median_ns, slow_ranks, slow_hosts,
             ideal_ns)
LIBPROF_PACK(FunctionTime, chain, time_ns, needs_second_caller)
LIBPROF_PACK(Finding, kind, time_ns, ranks, location, location_ns, delay_ns, gain_ns,
             gain_unavailable, moves, host, functions, cause, file, region, range, is_unsure,
             is_from_totals, is_master, is_from_gpu_waits, light_ranks, longest_task_ns,
             usual_task_ns, phase, phase_ns, usual_phase_ns)
LIBPROF_PACK(PathTime, frames, is_call, time_ns)
LIBPROF_PACK(Analysis, tracks, gpu_compute_ns, locations, location_totals, ranks, masters,
             is_on_demand, traced_ns, wait_ns, analysed_ns, analysed_share, is_kept_part,
             is_narrowed, has_region, has_framework, sees_all_waiting, waits_unavailable, sites,
             functions, data, waits, causes, critical_path, efficiency, steps, samples, threads,
             training, paths, uneven_ranges, findings, whole_ns, whole_run_ns, caveats, prediction,
             chart)

}  // namespace libprof
