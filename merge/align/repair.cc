#include "merge/align/repair.h"

#include <cmath>
#include <tuple>
#include <utility>

namespace libprof {
namespace {

// How fast a delay may grow or fade. Below 1, time keeps its direction.
constexpr double kLeastSlope = 1e-6;
constexpr double kGreatestSlope = 0.5;
// Room beyond what a backward bound needs, for the sake of those near it that were not kept.
constexpr double kWidestMarginNs = 1024;
constexpr double kNarrowestMarginNs = 16;
constexpr double kStep = 4;
constexpr size_t kMaxBackwardsKept = size_t{1} << 16;  // In a pass, beside the tightest.

auto Order(const Moment& moment) { return std::pair(moment.domain, moment.ns); }

template <typename Item, typename Key>
void SortUniquely(std::vector<Item>& items, Key key) {
  std::ranges::sort(items, {}, key);
  const auto same = [&](const Item& one, const Item& other) { return key(one) == key(other); };
  items.erase(std::unique(items.begin(), items.end(), same), items.end());
}

// The moments of some bounds, and the least delay of each that meets them: a longest-path problem.
class Delays {
 public:
  Delays(const std::vector<Bound>& bounds, size_t domains) : max_rounds_(100 + domains) {
    for (const Bound& bound : bounds) moments_.insert(moments_.end(), {bound.cause, bound.effect});
    SortUniquely(moments_, Order);
    for (const Bound& bound : bounds) {
      edges_.push_back(
          {IndexOf(bound.cause), IndexOf(bound.effect), static_cast<double>(bound.Slack())});
    }
  }

  // Raises the delays until they meet all bounds, as Bellman-Ford does. Within a domain, a delay
  // changes by at most `slope` times the time that passes. Returns false if the delays keep
  // growing.
  bool Solve(double slope, double margin_ns) {
    delays_.assign(moments_.size(), 0);
    raised_by_.assign(moments_.size(), kNobody);
    for (size_t round = 0; round < max_rounds_; ++round) {
      bool raised = false;
      for (const Edge& edge : edges_) {
        const double room_ns = edge.slack_ns < 0 ? margin_ns : std::min(margin_ns, edge.slack_ns);
        raised = Raise(edge.cause, edge.effect, edge.slack_ns - room_ns) || raised;
      }
      if (!raised) return true;
      if (round % 4 == 3 && RaisesItself()) return false;
      for (size_t at = 1; at < moments_.size(); ++at) Spread(at - 1, at, slope);
      for (size_t at = moments_.size() - 1; at > 0; --at) Spread(at, at - 1, slope);
    }
    return false;
  }

  const std::vector<Moment>& moments() const { return moments_; }
  int64_t Of(const Moment& moment) const {
    return TickScale::Clamp(std::round(delays_[IndexOf(moment)]));
  }

 private:
  struct Edge {
    size_t cause;
    size_t effect;
    double slack_ns;
  };

  size_t IndexOf(const Moment& moment) const {
    return std::ranges::lower_bound(moments_, Order(moment), {}, Order) - moments_.begin();
  }

  void Spread(size_t from, size_t to, double slope) {
    if (moments_[from].domain != moments_[to].domain) return;
    const auto apart = static_cast<double>(std::abs(moments_[to].ns - moments_[from].ns));
    Raise(from, to, slope * apart);
  }

  bool Raise(size_t from, size_t to, double less_ns) {
    const double needed = delays_[from] - less_ns;
    if (needed <= delays_[to] + 0.01) return false;
    delays_[to] = needed;
    raised_by_[to] = from;
    return true;
  }

  // Whether some delay was raised, through others, by itself. The delays would then grow for ever.
  bool RaisesItself() const {
    std::vector<size_t> reached_from(raised_by_.size(), kNobody);
    for (size_t start = 0; start < raised_by_.size(); ++start) {
      size_t at = start;
      for (; at != kNobody && reached_from[at] == kNobody; at = raised_by_[at]) {
        reached_from[at] = start;
      }
      if (at != kNobody && reached_from[at] == start) return true;
    }
    return false;
  }

  static constexpr size_t kNobody = ~size_t{0};

  size_t max_rounds_;
  std::vector<Moment> moments_;
  std::vector<Edge> edges_;
  std::vector<double> delays_;
  std::vector<size_t> raised_by_;
};

// Tries ever steeper slopes, starting from `slope`, and leaves `slope` at the one that it used.
bool SolveWithLeastSlope(Delays& delays, double& slope) {
  while (!delays.Solve(slope, 0)) {
    if (slope == kGreatestSlope) return false;
    slope = std::min(slope * kStep, kGreatestSlope);
  }
  slope = std::min(slope * kStep, kGreatestSlope);
  double margin_ns = kWidestMarginNs;
  while (margin_ns >= kNarrowestMarginNs && !delays.Solve(slope, margin_ns)) margin_ns /= kStep;
  return margin_ns >= kNarrowestMarginNs || delays.Solve(slope, 0);
}

}  // namespace

Repair::Repair(size_t domains, const Span& span)
    : domains_(domains),
      span_(span),
      slices_(std::clamp<size_t>((size_t{1} << 15) / domains, 32, 2048)),
      tightest_(2 * domains * slices_),
      slope_(kLeastSlope) {}

void Repair::Add(const Bound& bound) {
  if (bound.Slack() < 0) {
    if (++backwards_ <= kMaxBackwardsKept) kept_.push_back(bound);
    worst_ns_ = std::max(worst_ns_, -bound.Slack());
  }
  KeepIfTightest(bound);
}

Repair::Share Repair::Export() const {
  Share share{kept_, {}, backwards_, worst_ns_};
  for (const std::optional<Bound>& bound : tightest_) {
    if (bound) share.tightest.push_back(*bound);
  }
  return share;
}

void Repair::Add(const Share& share) {
  const size_t room = kMaxBackwardsKept - std::min<size_t>(backwards_, kMaxBackwardsKept);
  const auto backwards = std::span(share.backwards).first(std::min(room, share.backwards.size()));
  kept_.insert(kept_.end(), backwards.begin(), backwards.end());
  backwards_ += share.backwards_count;
  worst_ns_ = std::max(worst_ns_, share.worst_ns);
  for (const Bound& bound : share.tightest) KeepIfTightest(bound);
}

void Repair::KeepIfTightest(const Bound& bound) {
  const auto keep = [&](const Moment& moment, size_t direction) {
    const double part = static_cast<double>(moment.ns - span_.begin_ns) / span_.Length();
    const auto slices = static_cast<double>(slices_);
    const auto slice = static_cast<size_t>(std::clamp(part * slices, 0.0, slices - 1));
    std::optional<Bound>& kept = tightest_[2 * (moment.domain * slices_ + slice) + direction];
    if (!kept || bound.Slack() < kept->Slack()) kept = bound;
  };
  keep(bound.cause, 0);
  keep(bound.effect, 1);
}

std::optional<Repair::Shifts> Repair::Solve() {
  for (std::optional<Bound>& bound : tightest_) {
    if (bound) kept_.push_back(*bound);
    bound.reset();
  }
  // In order of time, a delay travels far in one round.
  const auto order = [](const Bound& bound) {
    return std::tuple(bound.cause.ns, bound.cause.domain, Order(bound.effect));
  };
  SortUniquely(kept_, order);

  Delays delays(kept_, domains_);
  if (!SolveWithLeastSlope(delays, slope_)) return std::nullopt;
  Shifts shifts(domains_);
  for (const Moment& moment : delays.moments()) {
    std::vector<TickScale::Shift>& own = shifts[moment.domain];
    const int64_t by_ns = delays.Of(moment);
    // A level stretch needs only its ends.
    if (own.size() > 1 && own.back().by_ns == by_ns && own.end()[-2].by_ns == by_ns) own.pop_back();
    own.push_back({moment.ns, by_ns});
  }
  for (Bound& bound : kept_) {
    bound.cause.ns += delays.Of(bound.cause);
    bound.effect.ns += delays.Of(bound.effect);
  }
  backwards_ = 0;
  worst_ns_ = 0;
  return shifts;
}

}  // namespace libprof
