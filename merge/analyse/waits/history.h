#pragma once

#include <algorithm>
#include <cstdint>
#include <vector>

namespace libprof {

// Where one lane's latest time went, with no holes: to its own rows of the Profile or, where it
// waited, to those in which that began.
class History {
 public:
  History() = default;
  // `capacity` must be a power of two.
  History(int64_t begin_ns, size_t capacity) : entries_{{begin_ns, 0}}, capacity_(capacity) {}

  // From where the last one ended.
  void Add(int64_t end_ns, uint32_t row) {
    if (count_ > 1 && Back(0).row == row) {
      entries_[(count_ - 1) & (capacity_ - 1)].end_ns = end_ns;
    } else if (count_++ < capacity_) {
      entries_.push_back({end_ns, row});
    } else {
      entries_[(count_ - 1) & (capacity_ - 1)] = {end_ns, row};
    }
  }

  // When the latest `entries` began, or as many as it has.
  int64_t Since(size_t entries) const {
    return Back(std::min(entries, entries_.size() - 1)).end_ns;
  }

  // Gives `visit` each row and its time after `since_ns`, which must not be before Since.
  template <typename Visit>
  void VisitAfter(int64_t since_ns, Visit visit) const {
    for (size_t age = 0; Back(age).end_ns > since_ns; ++age) {
      visit(Back(age).row, Back(age).end_ns - std::max(Back(age + 1).end_ns, since_ns));
    }
  }

 private:
  struct Entry {
    int64_t end_ns;
    uint32_t row;
  };

  const Entry& Back(size_t age) const { return entries_[(count_ - 1 - age) & (capacity_ - 1)]; }

  std::vector<Entry> entries_;  // A ring. Of the oldest only the end counts.
  size_t capacity_ = 1;
  size_t count_ = 1;
};

}  // namespace libprof
