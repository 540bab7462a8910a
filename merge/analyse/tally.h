#pragma once

#include <algorithm>
#include <cstdint>
#include <limits>
#include <optional>
#include <vector>

#include "merge/model/tick_scale.h"

namespace libprof {

// Saturates, so that a forged trace gives a wrong total and no undefined behaviour.
inline void AddTime(int64_t& total_ns, int64_t ns) {
  if (__builtin_add_overflow(total_ns, ns, &total_ns)) {
    total_ns = std::numeric_limits<int64_t>::max();
  }
}

inline int64_t Scaled(int64_t ns, double factor) {
  return TickScale::Clamp(static_cast<double>(ns) * factor);
}

struct Tally {
  uint64_t count = 0;
  uint64_t bytes = 0;
  int64_t time_ns = 0;

  void Add(int64_t ns, uint64_t size = 0) {
    ++count;
    bytes += size;
    AddTime(time_ns, ns);
  }

  void Add(const Tally& other) {
    count += other.count;
    bytes += other.bytes;
    AddTime(time_ns, other.time_ns);
  }

  std::optional<double> BytesPerSecond() const {
    if (time_ns <= 0) return std::nullopt;
    return 1e9 * static_cast<double>(bytes) / static_cast<double>(time_ns);
  }
};

template <typename Entry>
void SortLongestFirst(std::vector<Entry>& entries) {
  std::ranges::stable_sort(entries, std::greater(),
                           [](const Entry& entry) { return entry.time_ns; });
}

}  // namespace libprof
