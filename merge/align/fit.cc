#include "merge/align/fit.h"

#include <cmath>
#include <limits>
#include <queue>

namespace libprof {
namespace {

// More slack than a network's latency is no sign of a better fit.
constexpr double kAmpleNs = 100'000;
// No network is much faster.
constexpr double kLatencyNs = 1000;
// A drift must win this much slack for each nanosecond that it changes the run's length. Otherwise
// a few messages close together could stretch the whole run.
constexpr double kDriftCost = 0.02;
constexpr int kMaxRounds = 100;
constexpr double kSettledNs = 10;

// The lines that one domain may have, given the lines of its neighbours: a line must pass above the
// points of the floor and below those of the ceiling. All values are relative to the domain's
// guess.
class FeasibleRegion {
 public:
  FeasibleRegion(const Line& guess, const Span& span)
      : guess_(guess),
        length_(span.Length()),
        middle_(static_cast<double>(span.begin_ns) + length_ / 2) {}

  void Add(const Links::Link& link, const Line& other) {
    for (const auto& [cause, slack] : link.in.points()) {
      floor_.push_back(Limit(cause + slack, other.At(cause) - slack));
    }
    for (const auto& [cause, slack] : link.out.points()) {
      ceiling_.push_back(Limit(cause, other.At(cause + slack) + slack));
    }
  }

  Line Best() const {
    const double drift = BestDrift([&](double tried) {
      const auto [low, high] = Offsets(tried);
      return std::min((high - low) / 2, kAmpleNs);
    });
    const auto [low, high] = Offsets(drift);
    // The middle of a wide region says little, so the wider it is, the further the offset may move
    // towards the guess.
    const double inset = std::max(kLatencyNs, 2 * kAmpleNs - (high - low) / 2);
    const double offset = high - low > 2 * inset
                              ? std::max(low + inset, std::min(0.0, high - inset))
                              : (low + high) / 2;
    return Beyond(offset, drift);
  }

  // The line on which the fastest messages take only the least latency. That is the best guess
  // where the region has only one side.
  Line Touching() const {
    const auto near_side = [&](double drift) {
      const auto [low, high] = Offsets(drift);
      return floor_.empty() ? high - kLatencyNs : low + kLatencyNs;
    };
    const double drift = BestDrift(
        [&](double tried) { return floor_.empty() ? near_side(tried) : -near_side(tried); });
    return Beyond(near_side(drift), drift);
  }

  bool IsOneSided() const { return floor_.empty() != ceiling_.empty(); }

 private:
  using Point = std::pair<double, double>;  // The time from the middle of the run, and a shift.

  Point Limit(double ns, double shift) const { return {ns - middle_, shift - guess_.At(ns)}; }

  std::pair<double, double> Offsets(double drift) const {
    double low = -kInfinity;
    double high = kInfinity;
    for (const auto& [ns, shift] : floor_) low = std::max(low, shift - drift * ns);
    for (const auto& [ns, shift] : ceiling_) high = std::min(high, shift - drift * ns);
    return {low, high};
  }

  Line Beyond(double offset, double drift) const {
    return {guess_.offset_ns + offset - drift * middle_, guess_.drift + drift};
  }

  // Finds the drift with the most gain, less its cost, by ternary search. `gain_ns` must be
  // concave.
  template <typename Gain>
  double BestDrift(Gain gain_ns) const {
    const auto objective = [&](double drift) {
      return gain_ns(drift) - kDriftCost * std::abs(drift) * length_;
    };
    double low = -kMaxDrift - guess_.drift;
    double high = kMaxDrift - guess_.drift;
    for (int step = 0; step < 80 && (high - low) * length_ > 1; ++step) {
      const double left = std::lerp(low, high, 0.45);
      const double right = std::lerp(low, high, 0.55);
      if (objective(left) < objective(right)) {
        low = left;
      } else {
        high = right;
      }
    }
    return objective(0) >= objective(low) ? 0 : low;
  }

  Line guess_;
  double length_;
  double middle_;
  std::vector<Point> floor_;
  std::vector<Point> ceiling_;
};

class Fitter {
 public:
  Fitter(const Links& links, const std::vector<Line>& guesses, const Span& span)
      : links_(links),
        guesses_(guesses),
        span_(span),
        lines_(guesses),
        placed_(guesses.size()),
        limits_(links.Uncertainties()) {}

  std::vector<Line> Fit() {
    for (uint32_t root = 0; root < lines_.size(); ++root) {
      if (!placed_[root]) Grow(root);
    }
    // So far each domain was placed against only the earlier ones. In a ring, those limit it from
    // only one side.
    for (int round = 0; round < kMaxRounds; ++round) {
      double moved = 0;
      for (const uint32_t domain : order_) moved = std::max(moved, Place(domain));
      if (moved < kSettledNs) break;
    }
    return lines_;
  }

 private:
  // Places all that is linked to `root`, by the shortest round trips first.
  void Grow(uint32_t root) {
    using Reach = std::pair<double, uint32_t>;
    std::priority_queue<Reach, std::vector<Reach>, std::greater<>> tightest;
    tightest.emplace(0, root);
    while (!tightest.empty()) {
      const uint32_t domain = tightest.top().second;
      tightest.pop();
      if (placed_[domain]) continue;
      placed_[domain] = true;
      if (domain != root) Place(order_.emplace_back(domain));
      for (const auto& [other, link] : links_.Of(domain)) {
        tightest.emplace(link.out.LeastSlack() + link.in.LeastSlack(), other);
      }
    }
  }

  // Fits one domain's line to its placed neighbours, and returns how far the line moved.
  double Place(uint32_t domain) {
    FeasibleRegion region(guesses_[domain], span_);
    for (const auto& [other, link] : links_.Of(domain)) {
      if (placed_[other]) region.Add(link, lines_[other]);
    }
    const Line before = lines_[domain];
    // Its other side is still to come, around a ring. Were it left at its guess, the rounds would
    // take very long to pass the error around.
    const bool in_ring = region.IsOneSided() && limits_[domain];
    lines_[domain] = in_ring ? region.Touching() : region.Best();
    const auto moved = [&](int64_t at) {
      const auto ns = static_cast<double>(at);
      return std::abs(lines_[domain].At(ns) - before.At(ns));
    };
    return std::max(moved(span_.begin_ns), moved(span_.end_ns));
  }

  const Links& links_;
  const std::vector<Line>& guesses_;
  Span span_;
  std::vector<Line> lines_;
  std::vector<bool> placed_;
  std::vector<std::optional<int64_t>> limits_;  // Set for those bounded from both sides.
  std::vector<uint32_t> order_;                 // Of placing, less the roots.
};

}  // namespace

std::vector<Line> FitLines(const Links& links, const std::vector<Line>& guesses, const Span& span) {
  return Fitter(links, guesses, span).Fit();
}

}  // namespace libprof
