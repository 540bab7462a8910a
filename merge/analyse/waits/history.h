#pragma once

#include <array>
#include <span>
#include <vector>

#include "merge/model/tick_scale.h"

namespace libprof {

// Where one track's most recent time went, with no holes. Time in which the track worked is entered
// under its own rows of the Profile. Time in which it waited is entered under the rows that were
// blamed for the wait, which may be another rank's.
class History {
 public:
  struct Entry {
    int64_t end_ns = 0;
    uint32_t row = 0;
    uint32_t location = 0;  // The row's.
  };

  // `capacity` must be a power of two.
  History(int64_t begin_ns, size_t capacity) : entries_{{begin_ns, kNoRow}}, capacity_(capacity) {}

  // The entry begins where the last one ended. It extends the last one if both have the same row.
  void Add(const Entry& entry) {
    count_ += entry.row != std::exchange(last_row_, entry.row) ? 1 : 0;
    if (count_ > full_at_) [[unlikely]]
      Grow();
    entries_[(count_ - 1) & mask_] = entry;
  }

  // When the latest `entries` began, or as many as it has, but no earlier than `since_ns`.
  int64_t Since(size_t entries, int64_t since_ns) const {
    constexpr size_t kCachedEntries = 32;  // Most often they settle it, and older ones are cold.
    entries = std::min(entries, std::min(count_, capacity_) - 1);
    if (Back(std::min(entries, kCachedEntries)).end_ns <= since_ns) return since_ns;
    return std::max(Back(entries).end_ns, since_ns);
  }

  // Gives `visit` each entry and its time after `since_ns`, which must not be before Since.
  template <typename Visit>
  void VisitAfter(int64_t since_ns, Visit visit) const {
    const Entry* const entries = entries_.data();
    const size_t mask = mask_;
    size_t at = count_ - 1;
    for (const Entry* entry = &entries[at & mask]; entry->end_ns > since_ns;) {
      const Entry* before = &entries[--at & mask];
      visit(*entry, entry->end_ns - std::max(before->end_ns, since_ns));
      entry = before;
    }
  }

  // For a copy elsewhere: how many entries it has ever had, and the nth of those. Only the newest
  // may still change, and only the last `capacity` are kept.
  size_t count() const { return count_; }
  size_t FirstKept() const { return count_ - std::min(count_, capacity_); }
  const Entry& operator[](size_t nth) const { return entries_[nth & mask_]; }
  // Brings a copy up to date. `latest` must have all that it lacks.
  void CatchUp(size_t count, std::span<const Entry> latest) {
    count_ = count;
    while (count_ > full_at_) Grow();
    for (size_t at = 0; at < latest.size(); ++at)
      entries_[(count - latest.size() + at) & mask_] = latest[at];
  }

 private:
  static constexpr uint32_t kNoRow = ~uint32_t{0};

  const Entry& Back(size_t age) const { return (*this)[count_ - 1 - age]; }

  [[gnu::noinline]] void Grow() {
    entries_.resize(2 * entries_.size());
    mask_ = entries_.size() - 1;
    full_at_ = entries_.size() < capacity_ ? entries_.size() : ~size_t{0};
  }

  std::vector<Entry> entries_;  // A ring. The oldest entry only gives the next one its begin.
  size_t count_ = 1;
  size_t mask_ = 0;
  size_t full_at_ = 1;
  uint32_t last_row_ = kNoRow;
  size_t capacity_;
};

// When a track last synchronised with all members of a communicator, for its few most recent
// communicators. Blame looks no further back than the last point that two tracks share.
class SyncPoints {
 public:
  void Note(uint32_t group, int64_t at_ns) {
    size_t at = 0;
    while (at + 1 < latest_.size() && latest_[at].group != group) ++at;
    for (; at > 0; --at) latest_[at] = latest_[at - 1];
    latest_.front() = {group, at_ns};
  }

  // The last time at which both tracks synchronised on one communicator. While a collective is
  // being settled, its cause has noted it and some waiters have not, so the earlier of the two
  // times counts.
  int64_t LastWith(const SyncPoints& other) const {
    int64_t last_ns = kLongAgoNs;
    for (const SyncPoint& own : latest_) {
      if (own.at_ns <= last_ns) break;
      for (const SyncPoint& theirs : other.latest_) {
        if (theirs.group == own.group)
          last_ns = std::max(last_ns, std::min(own.at_ns, theirs.at_ns));
      }
    }
    return last_ns;
  }

 private:
  struct SyncPoint {
    uint32_t group = 0;
    int64_t at_ns = kLongAgoNs;
  };

  std::array<SyncPoint, 4> latest_{};
};

}  // namespace libprof
