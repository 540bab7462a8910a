#pragma once

#include <tsl/robin_map.h>

#include <set>

#include "collector/activity_recorder.h"
#include "preload/sampling/sample.h"

namespace libprof::sampling {

// Puts samples into the trace. The stacks of one frame form a tree, so each sample adds only the
// frames that are new.
//
// Threads: one at a time. Add may throw std::bad_alloc.
class SampleWriter {
 public:
  explicit SampleWriter(TraceFile& file) : recorder_(file, ActivityRecorder::Source::kSampler) {}

  void Add(const Sample& sample);

 private:
  uint32_t Define(const SampledFrame& frame, uint32_t caller);

  ActivityRecorder recorder_;
  uint64_t sequence_ = 0;                     // Of the frame that has these.
  tsl::robin_map<uint64_t, uint32_t> nodes_;  // By a hash, which those of one frame do not share.
  std::set<uint32_t> modules_;
  std::string fields_;
};

}  // namespace libprof::sampling
