#pragma once

#include "merge/analyse/analysis.h"
#include "merge/analyse/change.h"
#include "merge/base/numbers.h"

namespace libprof {

// The least share of all ranks' time that is worth a finding. The threshold is lower for a finding
// that can name a rank.
inline constexpr double kNamedShare = 0.04;
inline constexpr double kGeneralShare = 0.1;

// What findings are made from.
struct Evidence {
  const Profile& profile;
  const Samples& samples;
  const Analysis& analysis;
  const Predict& predict;
  const std::vector<Intervals>& loading;  // By rank: when it loaded data, as far as is replayed.

  bool Matters(int64_t ns, double share) const {
    return ns >= Finding::kLeastNs && Ratio(ns, analysis.traced_ns) >= share;
  }

  // Nothing can be done about MPI's start, nor said about a gap.
  bool IsOfProgram(const Profile::Row& row) const {
    const Location& location = profile.LocationOf(row);
    return location.kind != Location::Kind::kUntraced && !location.IsStartup();
  }

  // Names the host, if the finding has several ranks and all are on one slow host.
  void NameHost(Finding& finding) const {
    for (const Efficiency::SlowHost& host : analysis.efficiency.slow_hosts) {
      if (finding.ranks.size() > 1 && std::ranges::includes(host.ranks, finding.ranks))
        finding.host = host.host;
    }
  }

  // Sets the finding's gain to what the change is predicted to save, or says why that is unknown.
  void PredictGain(Finding& finding, const Change& change) const {
    if (!analysis.waits_unavailable.empty()) {
      finding.gain_unavailable = analysis.waits_unavailable;
    } else if (const std::optional<int64_t> gain_ns = predict(change)) {
      finding.gain_ns = std::max<int64_t>(*gain_ns, 0);
    } else {
      finding.gain_unavailable = {Diagnostic::Code::kOutsideReplay};
    }
  }
};

}  // namespace libprof
