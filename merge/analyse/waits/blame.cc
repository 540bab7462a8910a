#include "merge/analyse/waits/blame.h"

#include "merge/base/numbers.h"

namespace libprof {

inline void BlameSplitter::Excess::Add(uint32_t key, const History::Entry& entry, int64_t ns) {
  uint32_t& slot = slots_[key];
  if (slot == 0) {
    slot = static_cast<uint32_t>(entries_.size());
    entries_.push_back({key, {entry.row, entry.location, ns}});
  } else {
    entries_[slot].share.ns += ns;
  }
}

inline void BlameSplitter::Excess::Offset(const std::vector<uint32_t>& sections,
                                          std::vector<SectionTime>& times) {
  const std::span entries = std::span(entries_).subspan(1);
  if (std::ranges::all_of(entries, [&](const Entry& any) { return sections[any.key] == any.key; }))
    return;
  for (const auto& [key, share] : entries)
    (share.ns > 0 ? times[sections[key]].more_ns : times[sections[key]].less_ns) +=
        std::abs(share.ns);
  for (auto& [key, share] : entries) {
    const auto [more_ns, less_ns] = times[sections[key]];
    if (share.ns <= 0 || less_ns == 0) continue;
    const int64_t left_ns = std::max<int64_t>(more_ns - less_ns, 0);
    share.ns =
        left_ns == 0 || share.ns == more_ns ? left_ns : Scaled(share.ns, Ratio(left_ns, more_ns));
  }
  for (const Entry& entry : entries) times[sections[entry.key]] = {};
}

inline int64_t BlameSplitter::Excess::Total() const {
  int64_t total = 0;
  for (const Entry& entry : std::span(entries_).subspan(1))
    total += std::max<int64_t>(entry.share.ns, 0);
  return total;
}

inline void BlameSplitter::Excess::Distribute(int64_t ns, int64_t total_ns,
                                              std::vector<Share>& shares) {
  for (const auto& [key, share] : std::span(entries_).subspan(1)) {
    slots_[key] = 0;
    if (share.ns <= 0 || ns == 0) continue;
    // Each is a part of what is left, so the last takes what rounding has left over.
    const int64_t part = share.ns == total_ns
                             ? ns
                             : std::min(ns, static_cast<int64_t>(static_cast<double>(ns) *
                                                                 static_cast<double>(share.ns) /
                                                                 static_cast<double>(total_ns)));
    if (part != 0) shares.push_back({share.row, share.location, part});
    ns -= part;
    total_ns -= share.ns;
  }
  entries_.resize(1);
}

std::span<const BlameSplitter::Share> BlameSplitter::Split(int64_t wait_ns,
                                                           const Participant& waiter,
                                                           const Participant& cause,
                                                           int64_t since_ns) {
  // A short wait gets a short look back, so that the work follows the time and not the calls.
  constexpr int64_t kNsPerEntry = 50;
  constexpr int64_t kMinEntries = 8;
  const auto entries = static_cast<size_t>(std::max(wait_ns / kNsPerEntry, kMinEntries));
  since_ns = waiter.history.Since(entries, cause.history.Since(entries, since_ns));

  int64_t longer_ns = 0;
  cause.history.VisitAfter(since_ns, [&](const History::Entry& entry, int64_t ns) {
    if (!cause.rows.Has(entry.row)) return others_.Add(entry.row, entry, ns);
    own_.Add(entry.location, entry, ns);
    longer_ns += ns;
  });
  waiter.history.VisitAfter(since_ns, [&](const History::Entry& entry, int64_t ns) {
    if (!waiter.rows.Has(entry.row)) return others_.Add(entry.row, entry, -ns);
    own_.Add(entry.location, entry, -ns);
    longer_ns -= ns;
  });

  own_.Offset(sections_, section_times_);
  const int64_t own_ns = own_.Total();
  const int64_t others_ns = others_.Total();
  int64_t direct_ns = std::clamp<int64_t>(longer_ns, 0, wait_ns);
  if (others_ns == 0) {
    direct_ns = wait_ns;
  } else if (own_ns == 0) {
    direct_ns = 0;
  }
  shares_.clear();
  own_.Distribute(direct_ns, own_ns, shares_);
  others_.Distribute(wait_ns - direct_ns, others_ns, shares_);
  const History::Entry& last = cause.history[cause.history.count() - 1];
  if (shares_.empty() && last.end_ns > since_ns)
    shares_.push_back({last.row, last.location, wait_ns});
  if (shares_.size() > 1) std::ranges::sort(shares_, std::greater(), &Share::ns);
  return shares_;
}

}  // namespace libprof
