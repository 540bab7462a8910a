#pragma once

#include <algorithm>
#include <cstdint>
#include <limits>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "merge/model/diagnostic.h"

namespace libprof {

inline constexpr int64_t kNeverNs = std::numeric_limits<int64_t>::max();
inline constexpr int64_t kLongAgoNs = std::numeric_limits<int64_t>::min();

// From a process's ticks to nanoseconds since the start of the run: straight between knots, and at
// the mean rate outside them. It never decreases. Copies share the knots.
class TickScale {
 public:
  struct Knot {
    int64_t ticks = 0;  // Since the origin.
    int64_t ns = 0;
  };
  // At `ns` on a scale, how much later it should read.
  struct Shift {
    int64_t ns = 0;
    int64_t by_ns = 0;
  };

  // A nanosecond a tick.
  TickScale() = default;
  // There must be a knot. One that does not follow the one before it is dropped.
  TickScale(uint64_t origin_ticks, const std::vector<Knot>& knots, double ns_per_tick);

  // At the mean rate.
  int64_t Length(uint64_t ticks) const { return Clamp(static_cast<double>(ticks) * ns_per_tick_); }

  int64_t Time(uint64_t ticks) const {
    const auto since = static_cast<int64_t>(ticks - origin_ticks_);
    return pieces_ ? OnPieces(since) : Along(first_, since);
  }

  // The same for a column.
  void Times(std::span<const uint64_t> ticks, int64_t* times_ns) const;

  // This scale, later by `offset_ns + drift * Time()`. The drift must be above -1.
  TickScale AffineCorrected(double offset_ns, double drift) const;
  // This scale, later by shifts that are in order of time: interpolated between them, and level
  // outside.
  TickScale PiecewiseCorrected(std::span<const Shift> shifts) const;

  // About two years: no trace, however damaged, can overflow a sum of times.
  static int64_t Clamp(double ns) { return static_cast<int64_t>(std::clamp(ns, -6e16, 6e16)); }

  // For Pack. The knots go once for all copies, and are shared again afterwards.
  template <typename Archive>
  void serialize(Archive& archive) {
    archive(origin_ticks_, ns_per_tick_, first_, pieces_);
  }

 private:
  struct Piece {
    Knot from;
    double ns_per_tick = 1;
  };

  static int64_t Along(const Piece& piece, int64_t ticks) {
    const double beyond = static_cast<double>(ticks) - static_cast<double>(piece.from.ticks);
    return piece.from.ns + Clamp(beyond * piece.ns_per_tick);
  }
  int64_t OnPieces(int64_t ticks) const;
  int64_t TicksAt(int64_t ns) const;
  std::span<const Piece> Pieces() const;

  uint64_t origin_ticks_ = 0;
  double ns_per_tick_ = 1;
  Piece first_;                                       // Through the first knot, at the mean rate.
  std::shared_ptr<const std::vector<Piece>> pieces_;  // From each knot, if there are several.
};

// How well the ranks' clocks were brought together. Set by AlignClocks.
struct ClockQuality {
  // One clock domain, against the first.
  struct Clock {
    std::string host;  // Of its lowest rank.
    std::vector<uint32_t> ranks;
    // How far its time of day was ahead when its ranks began, and what it gained in a unit of time.
    int64_t offset_ns = 0;
    double drift = 0;
    // Nothing unless data flowed to it from the first and back, by any route.
    std::optional<int64_t> uncertainty_ns;
  };

  std::vector<Clock> clocks;
  std::optional<int64_t> uncertainty_ns = 0;  // The largest, if every clock has one.
  int64_t repair_ns = 0;                      // The most that causal repair moved a time.
  int passes = 0;                             // Over the evidence.
  std::vector<Diagnostic> diagnostics;
};

}  // namespace libprof
