#pragma once

#include <array>

#include "merge/analyse/spread.h"
#include "merge/analyse/tally.h"

namespace libprof {

// The times of something that recurs. The first is kept apart, since it often holds a warm-up or a
// compilation.
class IterationTimes {
 public:
  void Add(int64_t ns) {
    if (count_ < early_ns_.size()) {
      early_ns_.at(count_) = ns;
    } else {
      rest_.Add(ns);
    }
    ++count_;
    last_ns_ = ns;
    AddTime(total_ns_, ns);
  }
  // Drops the first time, which has turned out not to be an iteration. The second takes its place.
  void DropFirst() { dropped_ = count_ > 1 ? 1 : 0; }

  uint64_t count() const { return count_ - dropped_; }
  int64_t first_ns() const { return early_ns_.at(dropped_); }
  int64_t last_ns() const { return last_ns_; }
  int64_t total_ns() const { return total_ns_ - (dropped_ != 0 ? early_ns_[0] : 0); }
  // All but the first, unless it is the only one.
  Spread Later() const {
    Spread later = rest_;
    if (dropped_ == 0 && count_ > 1) later.Add(early_ns_[1]);
    if (count() == 1) later.Add(first_ns());
    return later;
  }

  template <typename Archive>
  void serialize(Archive& archive) {
    archive(count_, dropped_, early_ns_[0], early_ns_[1], rest_, last_ns_, total_ns_);
  }

 private:
  uint64_t count_ = 0;
  uint64_t dropped_ = 0;
  std::array<int64_t, 2> early_ns_{};
  Spread rest_;
  int64_t last_ns_ = 0;
  int64_t total_ns_ = 0;
};

}  // namespace libprof
