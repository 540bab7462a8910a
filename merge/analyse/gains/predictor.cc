#include "merge/analyse/gains/predictor.h"

#include "merge/base/numbers.h"

namespace libprof {

Predictor::Predictor(Schedule schedule, const std::vector<uint32_t>& rows, const Scope& scope,
                     const Profile& profile, const Analysis& analysis)
    : scope_(scope),
      profile_(profile),
      analysis_(analysis),
      is_sample_(schedule.is_sample),
      links_{static_cast<double>(schedule.links), static_cast<double>(schedule.all_links)},
      graph_(std::move(schedule), analysis.tracks, rows),
      unchanged_ns_(graph_.Replay(graph_.Lengths(), {})) {}

double Predictor::ShareOf(uint32_t span, const Shares& shares) const {
  const Graph::Span& own = graph_.spans()[span];
  if (!own.HasRow() || shares.by_row[own.row] == 0) return 0;
  const auto closer = shares.by_length.find({own.row, LengthClass(own.ns)});
  double share = closer != shares.by_length.end() ? closer->second : shares.by_row[own.row];
  const Graph::TrackWindowInfo& track_window = graph_.track_windows()[own.track_window];
  const auto part_in = [&](const Intervals& times) {
    return Ratio(times.Overlap(own.begin_ns, own.begin_ns + own.ns), own.ns);
  };
  if (scope_.has_region()) share *= part_in(scope_.Analysed(track_window.rank));
  if (shares.ranges.empty()) return share;
  const Intervals& ranges = shares.ranges[track_window.rank];
  if (track_window.is_stream) return ranges.Has(graph_.LaunchOf(span)) ? share : 0;
  return share * part_in(ranges);
}

std::vector<double> Predictor::PartsOf(const Shares& shares,
                                       const std::vector<double>& lengths_ns) const {
  std::vector<double> parts_ns(lengths_ns.size());
  for (uint32_t span = 0; span < parts_ns.size(); ++span) {
    parts_ns[span] = std::min(ShareOf(span, shares) * static_cast<double>(graph_.spans()[span].ns),
                              lengths_ns[span]);
  }
  return parts_ns;
}

Extent Predictor::Apply(const Change::Edit& edit, std::vector<double>& lengths_ns) const {
  std::vector<double> parts_ns = PartsOf(edit.shares, lengths_ns);
  Extent extent;
  if (edit.kind == Change::Edit::Kind::kScale) {
    for (size_t span = 0; span < parts_ns.size(); ++span) {
      lengths_ns[span] -= parts_ns[span] * (1 - edit.factor);
      extent.replayed += parts_ns[span];
    }
    for (size_t row = 0; row < profile_.rows().size(); ++row)
      extent.whole += edit.shares.by_row[row] * static_cast<double>(profile_.rows()[row].own_ns);
  } else {
    extent = Rebalance(graph_, profile_, analysis_, edit, std::move(parts_ns), lengths_ns);
  }
  if (edit.kind == Change::Edit::Kind::kEven) return OfWaiting();
  if (edit.shares.ranges.empty()) return extent;
  // The rows do not say how much of them is in the ranges, so this goes by the time.
  return {extent.replayed, extent.replayed * static_cast<double>(analysis_.analysed_ns) /
                               std::max(unchanged_ns_, 1.0)};
}

Extent Predictor::OfWaiting() const {
  Extent extent;
  for (const Graph::Span& span : graph_.spans()) {
    if (span.IsWait() && graph_.track_windows()[span.track_window].is_main)
      extent.replayed += static_cast<double>(span.ns);
  }
  for (const RankAnalysis& rank : analysis_.ranks)
    extent.whole += static_cast<double>(rank.main_wait_ns);
  return extent;
}

std::optional<int64_t> Predictor::operator()(const Change& change) const {
  std::vector<double> lengths_ns = graph_.Lengths();
  Extent all;
  const auto add = [&](const Extent& own, double weight) {
    all = {all.replayed + weight * own.replayed, all.whole + weight * own.whole};
  };
  for (const Change::Edit& edit : change.edits) add(Apply(edit, lengths_ns), 1);
  if (!change.awaits_messages || !change.awaits_gpus) add(OfWaiting(), 1);
  add(links_, static_cast<double>(change.latency_ns));
  double gain_ns = unchanged_ns_ - graph_.Replay(lengths_ns, change);
  if (is_sample_ && all.whole > 0) {
    // The windows hold under a twentieth of their share of the change, so scaling would mostly
    // magnify chance.
    if (all.replayed / all.whole < unchanged_ns_ / static_cast<double>(analysis_.analysed_ns) / 20)
      return std::nullopt;
    gain_ns *= all.whole / std::max(all.replayed, 1.0);
  }
  return std::min(TickScale::Clamp(std::round(gain_ns)), analysis_.analysed_ns);
}

}  // namespace libprof
