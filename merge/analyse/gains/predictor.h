#pragma once

#include "merge/analyse/gains/balancer.h"

namespace libprof {

// Predicts how much shorter the run would be after a change. It edits the lengths of the Graph's
// spans, replays the Graph, and compares the result with an unchanged replay. Only the leader has a
// Predictor.
//
// The schedule of a long run is only a sample of windows. The gain is then scaled by the share of
// the changed time that the windows hold, and not by their share of the run. Suppose that they hold
// 1 s of a function's 20 s, and that removing it saves 0.5 s there. The gain is then 10 s.
class Predictor {
 public:
  // `rows` is what Profile::Prune gave.
  Predictor(Schedule schedule, const std::vector<uint32_t>& rows, const Scope& scope,
            const Profile& profile, const Analysis& analysis);

  // As Predict.
  std::optional<int64_t> operator()(const Change& change) const;

 private:
  std::vector<double> PartsOf(const Shares& shares, const std::vector<double>& lengths_ns) const;
  double ShareOf(uint32_t span, const Shares& shares) const;
  Extent Apply(const Change::Edit& edit, std::vector<double>& lengths_ns) const;
  Extent OfWaiting() const;

  const Scope& scope_;
  const Profile& profile_;
  const Analysis& analysis_;
  const bool is_sample_;
  const Extent links_;
  const Graph graph_;
  const double unchanged_ns_;
};

}  // namespace libprof
