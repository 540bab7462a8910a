#pragma once

#include <set>
#include <span>

#include "merge/analyse/flat_slices.h"

namespace libprof {

// How a program's steps are told apart by its calls.
struct StepPattern {
  std::set<uint32_t> constant;  // The symbols that every step has. The first to come opens each.
  std::set<uint32_t> common;    // Those that most have. A last step counts if it has them all.
  size_t symbols = 0;           // A step is not over until it has had so many different ones,
  int64_t compute_ns = 0;       // and so much time outside MPI.
};
LIBPROF_PACK(StepPattern, constant, common, symbols, compute_ns)

// Only calls and work count: how often a program polls is chance.
inline bool CanRepeat(const FlatSlice& slice) {
  return slice.kind == FlatSlice::Kind::kCall || slice.kind == FlatSlice::Kind::kWork;
}

// Of the innermost loop that holds most of the calls and takes about the same time each round.
// Nothing if there is none.
std::optional<StepPattern> FindStepPattern(std::span<const FlatSlice> slices);

// The same, from a bounded sample in the middle of a track.
std::optional<StepPattern> FindStepPattern(const Run& run, const Dependencies& found,
                                           uint32_t track);

}  // namespace libprof
