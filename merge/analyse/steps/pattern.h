#pragma once

#include <set>
#include <span>

#include "merge/analyse/waits/lane_reader.h"

namespace libprof {

// How a program's steps are told apart by its calls.
struct StepPattern {
  std::set<uint32_t> constant;  // The symbols that every step has. The first to come opens each.
  std::set<uint32_t> common;    // Those that most have. A last step counts if it has them all.
  size_t symbols = 0;           // A step is not over until it has had so many different ones,
  int64_t compute_ns = 0;       // and so much time outside MPI.
};

// Only calls and work count: how often a program polls is chance.
inline bool CanRepeat(const Stint& stint) {
  return stint.kind == Stint::Kind::kCall || stint.kind == Stint::Kind::kWork;
}

// Of the innermost loop that holds most of the calls and takes about the same time each round.
// Nothing if there is none.
std::optional<StepPattern> FindStepPattern(std::span<const Stint> stints);

// The same, from a bounded sample in the middle of a lane.
std::optional<StepPattern> FindStepPattern(const Run& run, const Dependencies& found, uint32_t lane,
                                           ReadContext& context);

}  // namespace libprof
