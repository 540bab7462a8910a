// Changes the lengths of the schedule's spans as if work had been moved between ranks.
//
// How much each rank gives or takes follows from the totals. The hard part is when: work that is
// heavy only in some steps must be removed from those steps, and added to the other ranks in the
// same steps. Otherwise the prediction would have a new imbalance that the real program lacks.
//
// A side is a rank's main thread, or its streams. A group is the work that is compared between
// sides, as a rule one section, and a load is one side's part of one group.
//
// 1. Each group gets a target, and each load an excess over that target, which may be negative.
// 2. Excess is removed from the spans during which other ranks waited.
// 3. A deficit is added to the side's own spans of the same group if that work is even and the side
//    has a fair part of it. Any other deficit is added before the waits that overlap the removed
//    work, and what does not fit there is spread over all of the side's work.
//
// An edit of the kind kEven skips steps 2 and 3, and gives all passes of a row the same length.
#include "merge/analyse/gains/balancer.h"

#include <cmath>
#include <numeric>

namespace libprof {
namespace {

using EditKind = Change::Edit::Kind;

// An amount that is spread over the windows' time, to the resolution of a grid.
class Density {
 public:
  explicit Density(const Graph& graph) : graph_(graph) {
    constexpr size_t kBins = size_t{1} << 16;
    for (const Interval& window : graph.windows()) {
      starts_ns_.push_back(all_ns_ - static_cast<double>(window.begin_ns));
      all_ns_ += static_cast<double>(window.end_ns - window.begin_ns);
    }
    sums_.resize(kBins + 3);
    bins_per_ns_ = kBins / std::max(all_ns_, 1.0);
  }

  void Add(const Graph::Span& span, double amount) {
    const double rate = amount / (static_cast<double>(span.ns) * bins_per_ns_);
    for (const auto& [ns, turn] : {std::pair(int64_t{0}, rate), std::pair(span.ns, -rate)}) {
      const auto [bin, part] = BinOf(span, ns);
      sums_[bin + 1] += turn * (1 - part);
      sums_[bin + 2] += turn * part;
    }
  }

  // Between the last Add and the first During. The changes of rate become amounts, and those sums.
  void Seal() {
    for (int pass = 0; pass < 2; ++pass)
      std::partial_sum(sums_.begin(), sums_.end(), sums_.begin());
  }

  double During(const Graph::Span& span) const {
    const auto until = [&](int64_t ns) {
      const auto [bin, part] = BinOf(span, ns);
      return std::lerp(sums_[bin], sums_[bin + 1], part);
    };
    return std::max(until(span.ns) - until(0), 0.0);
  }

 private:
  std::pair<size_t, double> BinOf(const Graph::Span& span, int64_t ns) const {
    const double at = std::clamp(starts_ns_[graph_.track_windows()[span.track_window].window] +
                                     static_cast<double>(span.begin_ns + ns),
                                 0.0, all_ns_) *
                      bins_per_ns_;
    return {static_cast<size_t>(at), at - std::floor(at)};
  }

  const Graph& graph_;
  std::vector<double> starts_ns_;  // By window: what brings its times onto one axis.
  double all_ns_ = 0;
  double bins_per_ns_ = 0;
  std::vector<double> sums_;
};

class Balancer {
 public:
  Balancer(const Graph& graph, const Profile& profile, const Analysis& analysis,
           const Change::Edit& edit, std::vector<double> parts_ns, std::vector<double>& lengths_ns)
      : graph_(graph),
        spans_(graph.spans()),
        profile_(profile),
        edit_(edit),
        parts_ns_(std::move(parts_ns)),
        lengths_ns_(lengths_ns),
        sides_(2 * analysis.ranks.size()),
        rows_ns_(profile.rows().size()) {
    for (const Graph::TrackWindowInfo& track_window : graph.track_windows()) {
      if ((track_window.is_main || track_window.is_stream) && analysis.IsWorker(track_window.rank))
        sides_[SideOf(track_window)].takes_part = true;
    }
    for (uint32_t side = 0; side < sides_.size(); ++side)
      members_.at(side % 2) += sides_[side].takes_part ? 1 : 0;
    MakeLoads();
  }

  Extent Run() {
    const double whole_ns = SetExcess(&Load::whole_ns);
    const double replayed_ns = SetExcess(&Load::ns);
    if (edit_.kind == EditKind::kEven) {
      Even();
    } else {
      FillDeficits(RemoveExcess());
    }
    return {replayed_ns, whole_ns};
  }

 private:
  static constexpr uint32_t kNoLoad = ~uint32_t{0};

  // A rank's main thread, or its streams.
  struct Side {
    bool takes_part = false;
    double deficit_ns = 0;  // Work that it is given, and cannot add to its own of that group.
  };
  // What one side has of one group of work.
  struct Load {
    uint32_t group = 0;
    uint32_t side = 0;
    double ns = 0;
    double whole_ns = 0;   // In all of the run.
    double uneven_ns = 0;  // The part of that in stretches whose passes differ much.
    double excess_ns = 0;

    bool IsEven() const { return uneven_ns <= whole_ns / 2; }
  };
  struct Group {
    std::vector<uint32_t> loads;
    double target_ns = 0;
    bool is_even = true;
  };

  static uint32_t SideOf(const Graph::TrackWindowInfo& track_window) {
    return 2 * track_window.rank + (track_window.is_stream ? 1 : 0);
  }
  bool IsEdited(uint32_t side) const {
    return sides_[side].takes_part && (edit_.kind != EditKind::kLikeOthers ||
                                       std::ranges::binary_search(edit_.ranks, side / 2));
  }

  // Null for a span that is no part of it.
  Load* LoadOf(size_t span) {
    if (parts_ns_[span] <= 0) return nullptr;
    const Graph::TrackWindowInfo& track_window = graph_.track_windows()[spans_[span].track_window];
    const uint32_t load = loads_of_rows_[spans_[span].row];
    return load != kNoLoad && (track_window.is_main || track_window.is_stream) ? &loads_[load]
                                                                               : nullptr;
  }

  void MakeLoads() {
    std::map<std::pair<uint32_t, uint32_t>, uint32_t> indices;
    for (const Profile::Row& row : profile_.rows()) {
      const double share = edit_.shares.by_row[loads_of_rows_.size()];
      const uint32_t is_kernel = profile_.LocationOf(row).kind == Location::Kind::kKernel ? 1 : 0;
      const uint32_t side = 2 * row.rank + is_kernel;
      loads_of_rows_.push_back(kNoLoad);
      if (share == 0 || !sides_[side].takes_part) continue;
      const uint32_t group = edit_.by_section ? profile_.SectionOf(row) : is_kernel;
      const auto [entry, added] = indices.try_emplace({group, side}, loads_.size());
      if (added) groups_[group].loads.push_back(entry->second);
      Load& load = added ? loads_.emplace_back(Load{group, side}) : loads_[entry->second];
      loads_of_rows_.back() = entry->second;
      const double ns = share * static_cast<double>(row.own_ns);
      load.whole_ns += ns;
      if (3 * row.passes.Deviation() > row.passes.Mean()) load.uneven_ns += ns;
    }
    for (size_t span = 0; span < spans_.size(); ++span) {
      Load* load = LoadOf(span);
      if (load == nullptr) continue;
      load->ns += parts_ns_[span];
      rows_ns_[spans_[span].row] += parts_ns_[span];
    }
  }

  double TargetOf(const Group& group, double Load::*amount) const {
    const size_t members = members_.at(loads_[group.loads.front()].side % 2);
    double all_ns = 0;
    std::vector<int64_t> others_ns;
    for (const uint32_t load : group.loads) {
      all_ns += loads_[load].*amount;
      if (!IsEdited(loads_[load].side)) others_ns.push_back(TickScale::Clamp(loads_[load].*amount));
    }
    if (edit_.kind != EditKind::kLikeOthers) return all_ns / static_cast<double>(members);
    others_ns.resize(std::max(others_ns.size(), members - std::min(members, edit_.ranks.size())));
    return static_cast<double>(Median(others_ns));
  }

  // Sets each group's target and each load's excess, going by `amount`. Returns the sum of all
  // excesses and deficits.
  double SetExcess(double Load::*amount) {
    double moved_ns = 0;
    for (auto& [id, group] : groups_) {
      group.target_ns = TargetOf(group, amount);
      group.is_even = true;
      for (const uint32_t index : group.loads) {
        Load& load = loads_[index];
        load.excess_ns = IsEdited(load.side) ? load.*amount - group.target_ns : 0;
        moved_ns += std::abs(load.excess_ns);
        if (load.*amount > group.target_ns && !load.IsEven()) group.is_even = false;
      }
    }
    return moved_ns;
  }

  void Even() {
    std::vector<double> passes(rows_ns_.size());
    for (size_t span = 0; span < spans_.size(); ++span) {
      if (LoadOf(span) != nullptr) ++passes[spans_[span].row];
    }
    for (size_t span = 0; span < spans_.size(); ++span) {
      const Load* load = LoadOf(span);
      if (load == nullptr) continue;
      const uint32_t row = spans_[span].row;
      const bool is_kernel = load->side % 2 != 0;
      // A kernel's passes are of several sizes as a rule.
      const double pass_ns = is_kernel ? parts_ns_[span] : rows_ns_[row] / passes[row];
      lengths_ns_[span] += pass_ns * (1 - load->excess_ns / load->ns) - parts_ns_[span];
    }
  }

  // The span's share of all the edited time in its row.
  double ShareInRow(size_t span) const { return parts_ns_[span] / rows_ns_[spans_[span].row]; }

  // Removes each load's excess. Uneven work loses it in the very passes during which other ranks
  // waited. Even work loses it in all passes of the rows during which they waited. Returns when the
  // work was removed.
  Density RemoveExcess() {
    Density waiting(graph_);
    for (const Graph::Span& span : spans_) {
      if (span.IsWait() && sides_[SideOf(graph_.track_windows()[span.track_window])].takes_part)
        waiting.Add(span, static_cast<double>(span.ns));
    }
    waiting.Seal();
    std::vector<double> waited_ns(rows_ns_.size());
    for (size_t span = 0; span < spans_.size(); ++span) {
      if (LoadOf(span) != nullptr) waited_ns[spans_[span].row] += waiting.During(spans_[span]);
    }
    Density removed(graph_);
    RemoveExcessBy(
        [&](size_t span, const Load& load) {
          return load.IsEven() ? waited_ns[spans_[span].row] * ShareInRow(span)
                               : waiting.During(spans_[span]);
        },
        removed);
    RemoveExcessBy([&](size_t span, const Load& /*load*/) { return parts_ns_[span]; }, removed);
    removed.Seal();
    return removed;
  }

  // Removes as much of each load's excess as its spans can give, in proportion to their weights.
  template <typename Weigh>
  void RemoveExcessBy(Weigh weigh, Density& removed) {
    std::vector<double> weights(loads_.size());
    for (size_t span = 0; span < spans_.size(); ++span) {
      if (const Load* load = LoadOf(span); load != nullptr && load->excess_ns > 0)
        weights[load - loads_.data()] += weigh(span, *load);
    }
    for (size_t load = 0; load < loads_.size(); ++load)
      weights[load] = weights[load] > 0 ? loads_[load].excess_ns / weights[load] : 0;
    for (size_t span = 0; span < spans_.size(); ++span) {
      Load* load = LoadOf(span);
      if (load == nullptr || weights[load - loads_.data()] == 0) continue;
      const double ns =
          std::min(weigh(span, *load) * weights[load - loads_.data()], parts_ns_[span]);
      parts_ns_[span] -= ns;
      lengths_ns_[span] -= ns;
      load->excess_ns = std::max(load->excess_ns - ns, 0.0);
      removed.Add(spans_[span], ns);
    }
  }

  // A side that has a fair part of some even work does more of it in each pass.
  void FillDeficits(const Density& removed) {
    std::array<double, 2> targets_ns{};
    for (const auto& [id, group] : groups_)
      targets_ns.at(loads_[group.loads.front()].side % 2) += group.target_ns;
    for (uint32_t side = 0; side < sides_.size(); ++side)
      sides_[side].deficit_ns = IsEdited(side) ? targets_ns.at(side % 2) : 0;
    for (Load& load : loads_) {
      if (!IsEdited(load.side)) continue;
      const Group& group = groups_.at(load.group);
      sides_[load.side].deficit_ns -= group.target_ns;
      if (load.excess_ns < 0 && (!group.is_even || load.ns < group.target_ns / 4))
        sides_[load.side].deficit_ns -= std::exchange(load.excess_ns, 0);
    }
    FillDeficitsInSameWork();
    FillDeficitsBy(
        [&](const Graph::Span& span) { return span.IsWait() ? removed.During(span) : 0; });
    FillDeficitsBy(
        [&](const Graph::Span& span) { return IsWork(span) ? static_cast<double>(span.ns) : 0; });
  }

  // By row: the waiting that follows its passes. Each wait counts for the latest row of every load
  // since the wait before, leaving aside the code between two calls of one exchange.
  std::vector<double> WaitingAfterRows() {
    std::vector<double> largest_ns(sides_.size());
    for (const Load& load : loads_)
      largest_ns[load.side] = std::max(largest_ns[load.side], load.ns);
    std::vector<double> after_ns(rows_ns_.size());
    std::map<const Load*, uint32_t> latest;
    double waited_ns = 0;
    const auto settle = [&] {
      for (const auto& [load, row] : std::exchange(latest, {})) after_ns[row] += waited_ns;
      waited_ns = 0;
    };
    for (const Graph::TrackWindowInfo& track_window : graph_.track_windows()) {
      for (uint32_t span = track_window.first; span < track_window.last; ++span) {
        const Graph::Span& own = spans_[span];
        if (own.IsWait()) waited_ns += static_cast<double>(own.ns);
        const Load* load = LoadOf(span);
        if (load == nullptr || rows_ns_[own.row] <= load->ns / 20 ||
            load->ns <= largest_ns[load->side] / 100)
          continue;
        if (waited_ns > 0) settle();
        latest[load] = own.row;
      }
      settle();
    }
    return after_ns;
  }

  // Adds each load's deficit to its own spans, mostly in the rows that are followed by waiting.
  void FillDeficitsInSameWork() {
    std::vector<double> weights = WaitingAfterRows();
    for (size_t row = 0; row < weights.size(); ++row) weights[row] += rows_ns_[row] / 100;
    std::vector<double> totals(loads_.size());
    for (size_t row = 0; row < weights.size(); ++row) {
      if (loads_of_rows_[row] != kNoLoad) totals[loads_of_rows_[row]] += weights[row];
    }
    for (size_t span = 0; span < spans_.size(); ++span) {
      const Load* load = LoadOf(span);
      if (load == nullptr || load->excess_ns >= 0) continue;
      lengths_ns_[span] -= load->excess_ns * ShareInRow(span) * weights[spans_[span].row] /
                           totals[load - loads_.data()];
    }
  }

  bool IsWork(const Graph::Span& span) const {
    return span.HasRow() && profile_.LocationOf(profile_.rows()[span.row]).IsWork();
  }

  // Spreads each side's remaining deficit over its spans, by their weights. A wait takes no more
  // than its own length, and its part is added to the work just before it.
  template <typename Weigh>
  void FillDeficitsBy(Weigh weigh) {
    const auto for_spans = [&](auto visit) {
      for (const Graph::TrackWindowInfo& track_window : graph_.track_windows()) {
        if (!track_window.is_main && !track_window.is_stream) continue;
        for (uint32_t span = track_window.first, work = track_window.first;
             span < track_window.last; ++span) {
          if (IsWork(spans_[span])) work = span;
          visit(SideOf(track_window), spans_[span], work);
        }
      }
    };
    std::vector<double> weights(sides_.size());
    for_spans(
        [&](uint32_t side, const Graph::Span& span, uint32_t) { weights[side] += weigh(span); });
    for (size_t side = 0; side < sides_.size(); ++side)
      weights[side] =
          weights[side] > 0 ? std::max(sides_[side].deficit_ns, 0.0) / weights[side] : 0;
    for_spans([&](uint32_t side, const Graph::Span& span, uint32_t work) {
      double ns = weigh(span) * weights[side];
      if (span.IsWait()) ns = std::min(ns, static_cast<double>(span.ns));
      lengths_ns_[work] += ns;
      sides_[side].deficit_ns -= ns;
    });
  }

  const Graph& graph_;
  const std::vector<Graph::Span>& spans_;
  const Profile& profile_;
  const Change::Edit& edit_;
  std::vector<double> parts_ns_;
  std::vector<double>& lengths_ns_;
  std::vector<Side> sides_;
  std::vector<double> rows_ns_;  // What the parts of each row add up to at first.
  // How many main threads take part, and how many ranks' streams.
  std::array<size_t, 2> members_{};
  std::vector<Load> loads_;
  std::vector<uint32_t> loads_of_rows_;
  std::map<uint32_t, Group> groups_;
};

}  // namespace

Extent Rebalance(const Graph& graph, const Profile& profile, const Analysis& analysis,
                 const Change::Edit& edit, std::vector<double> parts_ns,
                 std::vector<double>& lengths_ns) {
  return Balancer(graph, profile, analysis, edit, std::move(parts_ns), lengths_ns).Run();
}

}  // namespace libprof
