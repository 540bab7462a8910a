#include "merge/analyse/waits/blame.h"

namespace libprof {

inline void Blamer::Excess::Add(uint32_t key, uint32_t row, int64_t ns) {
  if (key >= places_.size()) places_.resize(key + 1);
  if (places_[key] == 0) {
    entries_.push_back({key, {row, ns}});
    places_[key] = static_cast<uint32_t>(entries_.size());
  } else {
    entries_[places_[key] - 1].share.ns += ns;
  }
}

inline void Blamer::Excess::Subtract(uint32_t key, int64_t ns) {
  if (key < places_.size() && places_[key] != 0) entries_[places_[key] - 1].share.ns -= ns;
}

inline int64_t Blamer::Excess::Total() const {
  int64_t total = 0;
  for (const Entry& entry : entries_) total += std::max<int64_t>(entry.share.ns, 0);
  return total;
}

inline void Blamer::Excess::Deal(int64_t ns, std::vector<Share>& shares) {
  int64_t excess_left = Total();
  for (const auto& [key, share] : entries_) {
    places_[key] = 0;
    if (share.ns <= 0 || ns == 0) continue;
    // Each is a part of what is left, so the last takes what rounding has left over.
    const int64_t part = share.ns == excess_left
                             ? ns
                             : std::min(ns, static_cast<int64_t>(static_cast<double>(ns) *
                                                                 static_cast<double>(share.ns) /
                                                                 static_cast<double>(excess_left)));
    if (part != 0) shares.push_back({share.row, part});
    ns -= part;
    excess_left -= share.ns;
  }
  entries_.clear();
}

const std::vector<Blamer::Share>& Blamer::Split(int64_t wait_ns, const Party& waiter,
                                                const Party& latecomer, int64_t since_ns) {
  // A short wait gets a short look back, so that the work follows the time and not the calls.
  constexpr int64_t kNsPerEntry = 50;
  constexpr int64_t kMinEntries = 8;
  const auto entries = static_cast<size_t>(std::max(wait_ns / kNsPerEntry, kMinEntries));
  since_ns = std::max({since_ns, waiter.history.Since(entries), latecomer.history.Since(entries)});

  const std::vector<Profile::Row>& rows = profile_.rows();
  int64_t longer_ns = 0;
  std::optional<uint32_t> last;
  latecomer.history.VisitAfter(since_ns, [&](uint32_t row, int64_t ns) {
    if (!last) last = row;
    if (rows[row].rank != latecomer.rank) return others_.Add(row, row, ns);
    own_.Add(rows[row].place, row, ns);
    longer_ns += ns;
  });
  waiter.history.VisitAfter(since_ns, [&](uint32_t row, int64_t ns) {
    if (rows[row].rank != waiter.rank) return others_.Subtract(row, ns);
    own_.Subtract(rows[row].place, ns);
    longer_ns -= ns;
  });

  int64_t direct_ns = std::clamp<int64_t>(longer_ns, 0, wait_ns);
  if (others_.Total() == 0) {
    direct_ns = wait_ns;
  } else if (own_.Total() == 0) {
    direct_ns = 0;
  }
  shares_.clear();
  own_.Deal(direct_ns, shares_);
  others_.Deal(wait_ns - direct_ns, shares_);
  if (shares_.empty() && last) shares_.push_back({*last, wait_ns});
  if (shares_.size() > 1) std::ranges::sort(shares_, std::greater(), &Share::ns);
  return shares_;
}

}  // namespace libprof
