// The totals of a run: what `prof report` shows.
#pragma once

#include "merge/analyse/activity_summary.h"
#include "merge/analyse/analysis.h"
#include "merge/base/scratch_list.h"
#include "merge/match/poll_loop.h"

namespace libprof {

struct Summary {
  struct Rank {
    uint32_t rank = 0;
    std::string host;
    std::optional<uint32_t> child_of;
    // From its first call's begin to its last's end, if it has any.
    std::optional<int64_t> wall_ns;
    int64_t mpi_ns = 0;      // Summed over its threads.
    int64_t startup_ns = 0;  // The part of mpi_ns in MPI_Init and MPI_Finalize, or in the set-up.
    int64_t set_up_ns = 0;   // The rest of a training job's set-up, as far as it is in wall_ns.

    int64_t WorkingNs() const { return wall_ns.value_or(0) - startup_ns - set_up_ns; }
    int64_t WorkingMpiNs() const { return mpi_ns - startup_ns; }
  };
  struct Call {
    std::string name;
    uint64_t count = 0;
    int64_t time_ns = 0;        // Less the time of calls made from inside it.
    uint64_t device_count = 0;  // Of the calls with a buffer in GPU memory.
  };
  using Traffic = MessageTotals::Traffic;
  using Messages = MessageTotals;

  bool complete = false;
  // Nothing if a trace stops early and does not say how early.
  std::optional<uint64_t> lost_events;
  std::vector<Diagnostic> diagnostics;  // Beyond those of the Run.
  std::vector<LastSeen> last_seen;      // By rank, as are the recent calls.
  std::optional<FirstToStop> first_to_stop;
  std::vector<RecentCalls> recent_calls;
  std::vector<ObjectLeak> object_leaks;  // The largest first.
  // When the last call ended, or somewhat after one began that never did.
  int64_t calls_end_ns = 0;
  std::vector<Rank> ranks;
  std::vector<Call> calls;  // Longest first.
  Messages messages;
  SleepingPolls sleeping_polls;
  ActivitySummary activities;
  Analysis analysis;
};
LIBPROF_PACK(Summary::Rank, rank, host, child_of, wall_ns, mpi_ns, startup_ns, set_up_ns)
LIBPROF_PACK(Summary::Call, name, count, time_ns, device_count)
LIBPROF_PACK(Summary, complete, lost_events, diagnostics, last_seen, first_to_stop, recent_calls,
             object_leaks, calls_end_ns, ranks, calls, messages, sleeping_polls, activities,
             analysis)

// The results that grow with the run's length.
struct Sequences {
  static constexpr int64_t kShortestSegmentNs = 5000;

  ScratchList<StepSpan> steps;  // Those that Analysis::steps describes.
  // The critical path, from its end backwards. Each run of shorter segments is joined into one.
  ScratchList<PathSegment> path;

  template <typename Archive>
  void serialize(Archive& archive) {
    archive(steps, path);
  }
};

}  // namespace libprof
