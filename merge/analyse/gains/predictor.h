#pragma once

#include "merge/analyse/gains/balancer.h"

namespace libprof {

// Replays the run with a change made. Only the leader has one.
//
// Where the schedule is a sample, the gain in its windows is scaled by how much of the change they
// hold. So it matters little whether they caught more or less than their share of it.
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
