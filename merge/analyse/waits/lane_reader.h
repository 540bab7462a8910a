#pragma once

#include "merge/analyse/waits/dependencies.h"

namespace libprof {

// An MPI call, some polls, or a piece of a stream's work.
struct Stint {
  enum class Kind : uint8_t { kCall, kStartup, kPolls, kWork };

  int64_t begin_ns = 0;
  int64_t end_ns = 0;
  uint32_t symbol = 0;  // The Catalog's site or, for work, its text.
  Kind kind = Kind::kCall;
  bool after_gap = false;  // What happened since the one before is not in the trace.
};

// Streams what one lane did. One may begin before the one before it has ended.
class LaneReader {
 public:
  // `part` may stand in for the lane's thread, with only some of its chunks.
  LaneReader(const Run& run, const Dependencies& found, uint32_t lane, ReadContext& context,
             const ThreadTrace* part = nullptr);

  // False at the end.
  bool Next(Stint& stint);

 private:
  void NextPolls(Stint& stint);

  const RankTrace& rank_;
  std::optional<ThreadReader> calls_;
  ScratchLog<NamedSpan>::Reader work_;
  // A run of polls has only their totals, which are spread evenly over it.
  uint64_t poll_rounds_ = 0;
  uint64_t polls_done_ = 0;
  uint64_t polls_ = 0;
  int64_t poll_end_ns_ = 0;
};

}  // namespace libprof
