#include "merge/model/tick_scale.h"

namespace libprof {
namespace {

double Real(int64_t value) { return static_cast<double>(value); }

int64_t ShiftAt(std::span<const TickScale::Shift> shifts, int64_t ns) {
  const auto next = std::ranges::upper_bound(shifts, ns, {}, &TickScale::Shift::ns);
  if (next == shifts.begin()) return next->by_ns;
  const TickScale::Shift& last = next[-1];
  if (next == shifts.end()) return last.by_ns;
  const double part = Real(ns - last.ns) / Real(next->ns - last.ns);
  return last.by_ns + TickScale::Clamp(part * Real(next->by_ns - last.by_ns));
}

}  // namespace

TickScale::TickScale(uint64_t origin_ticks, const std::vector<Knot>& knots, double ns_per_tick)
    : origin_ticks_(origin_ticks), ns_per_tick_(ns_per_tick) {
  std::vector<Piece> pieces;
  for (Knot knot : knots) {
    knot.ns = Clamp(Real(knot.ns));
    if (!pieces.empty()) {
      Piece& last = pieces.back();
      const double ticks = Real(knot.ticks) - Real(last.from.ticks);
      if (ticks <= 0 || knot.ns <= last.from.ns) continue;
      last.ns_per_tick = Real(knot.ns - last.from.ns) / ticks;
    }
    pieces.push_back({knot, ns_per_tick});
  }
  first_ = {pieces.front().from, ns_per_tick};
  if (pieces.size() > 1) pieces_ = std::make_shared<const std::vector<Piece>>(std::move(pieces));
}

std::span<const TickScale::Piece> TickScale::Pieces() const {
  return pieces_ ? std::span(*pieces_) : std::span(&first_, 1);
}

int64_t TickScale::OnPieces(int64_t ticks) const {
  const auto next = std::ranges::upper_bound(*pieces_, ticks, {},
                                             [](const Piece& piece) { return piece.from.ticks; });
  if (next == pieces_->begin()) return Along(first_, ticks);
  const int64_t ns = Along(next[-1], ticks);
  return next == pieces_->end() ? ns : std::min(ns, next->from.ns);
}

void TickScale::Times(std::span<const uint64_t> ticks, int64_t* times_ns) const {
  // The stretch around the last time, since the next is nearly always in it too.
  Piece piece = first_;
  int64_t from_ticks = pieces_ ? 0 : kLongAgoNs;
  int64_t to_ticks = pieces_ ? 0 : kNeverNs;
  int64_t most_ns = kNeverNs;
  const uint64_t origin_ticks = origin_ticks_;
  for (const uint64_t own : ticks) {
    const auto since = static_cast<int64_t>(own - origin_ticks);
    if ((since < from_ticks || since >= to_ticks) && pieces_) [[unlikely]] {
      const auto next = std::ranges::upper_bound(*pieces_, since, {},
                                                 [](const Piece& any) { return any.from.ticks; });
      const bool is_first = next == pieces_->begin();
      const bool is_last = next == pieces_->end();
      piece = is_first ? first_ : next[-1];
      from_ticks = is_first ? kLongAgoNs : piece.from.ticks;
      to_ticks = is_last ? kNeverNs : next->from.ticks;
      most_ns = is_first || is_last ? kNeverNs : next->from.ns;
    }
    *times_ns++ = std::min(Along(piece, since), most_ns);
  }
}

int64_t TickScale::TicksAt(int64_t ns) const {
  const std::span<const Piece> pieces = Pieces();
  const auto next =
      std::ranges::upper_bound(pieces, ns, {}, [](const Piece& piece) { return piece.from.ns; });
  const Piece& piece = next == pieces.begin() ? first_ : next[-1];
  return Clamp(Real(piece.from.ticks) + Real(ns - piece.from.ns) / piece.ns_per_tick);
}

TickScale TickScale::AffineCorrected(double offset_ns, double drift) const {
  std::vector<Knot> knots;
  for (const Piece& piece : Pieces()) {
    const Knot& knot = piece.from;
    knots.push_back({knot.ticks, knot.ns + Clamp(offset_ns + drift * Real(knot.ns))});
  }
  return {origin_ticks_, knots, ns_per_tick_ * (1 + drift)};
}

TickScale TickScale::PiecewiseCorrected(std::span<const Shift> shifts) const {
  if (shifts.empty()) return *this;
  std::vector<Knot> knots;
  for (const Piece& piece : Pieces()) knots.push_back(piece.from);
  for (const Shift& shift : shifts) {
    const int64_t ticks = TicksAt(shift.ns);
    knots.push_back({ticks, Time(origin_ticks_ + static_cast<uint64_t>(ticks))});
  }
  std::ranges::sort(knots, {}, &Knot::ticks);
  for (Knot& knot : knots) knot.ns += ShiftAt(shifts, knot.ns);
  return {origin_ticks_, knots, ns_per_tick_};
}

}  // namespace libprof
