// The totals of a run: what `prof report` shows.
#pragma once

#include "merge/analyse/activity_summary.h"
#include "merge/analyse/analyser.h"
#include "merge/analyse/last_seen.h"

namespace libprof {

struct Summary {
  struct Rank {
    uint32_t rank = 0;
    std::string host;
    std::optional<uint32_t> child_of;
    // From its first call's begin to its last's end, if it has any.
    std::optional<int64_t> wall_ns;
    int64_t mpi_ns = 0;      // Summed over its threads.
    int64_t startup_ns = 0;  // The part of mpi_ns in MPI_Init and MPI_Finalize.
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
  std::vector<std::string> warnings;
  std::optional<LastSeen::First> first_to_stop;
  std::vector<Rank> ranks;
  std::vector<Call> calls;  // Longest first.
  Messages messages;
  ActivitySummary activities;
  Analysis analysis;
};

// How many bytes of frames Summarise reads, for a ReadContext.
inline uint64_t BytesToSummarise(const Run& run) {
  return 2 * run.ChunkBytes() + run.ActivityBytes();
}

// `also`, if there is one, sees every event and message on the way. Of a team, only the leader
// returns.
Summary Summarise(const Run& run, ReadContext& context, SourceNames& names,
                  const AnalysisOptions& options = {}, RunObserver* also = nullptr);

}  // namespace libprof
