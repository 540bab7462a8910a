#pragma once

#include <algorithm>
#include <cmath>
#include <cstdint>
#include <tuple>
#include <vector>

namespace libprof {

// How some times vary: over ranks, or over steps. Each comes with the number of its owner.
struct Spread {
  uint64_t count = 0;
  int64_t min_ns = 0;
  int64_t max_ns = 0;
  uint64_t min_of = 0;
  uint64_t max_of = 0;
  double mean_ns = 0;
  double squares = 0;  // Of the differences from the mean.

  void Add(int64_t ns, uint64_t owner = 0) {
    if (count == 0 || ns < min_ns) std::tie(min_ns, min_of) = std::pair(ns, owner);
    if (count == 0 || ns > max_ns) std::tie(max_ns, max_of) = std::pair(ns, owner);
    const double off = static_cast<double>(ns) - mean_ns;
    mean_ns += off / static_cast<double>(++count);
    squares += off * (static_cast<double>(ns) - mean_ns);
  }

  int64_t Mean() const { return std::llround(mean_ns); }
  // Of the population.
  int64_t Deviation() const {
    return count != 0 ? std::llround(std::sqrt(squares / static_cast<double>(count))) : 0;
  }
};

// The same without the least and the owners, for a hot path: it does not divide.
struct Moments {
  uint64_t count = 0;
  int64_t max_ns = 0;
  double sum_ns = 0;
  double squares = 0;

  void Add(int64_t ns) {
    ++count;
    max_ns = std::max(max_ns, ns);
    sum_ns += static_cast<double>(ns);
    squares += static_cast<double>(ns) * static_cast<double>(ns);
  }

  Spread ToSpread() const {
    const double mean_ns = sum_ns / static_cast<double>(std::max<uint64_t>(count, 1));
    return {.count = count,
            .max_ns = max_ns,
            .mean_ns = mean_ns,
            .squares = std::max(squares - sum_ns * mean_ns, 0.0)};
  }
};

// The lower one of an even number, so that of two ranks the faster is the measure. 0 of none.
inline int64_t Median(std::vector<int64_t> values) {
  if (values.empty()) return 0;
  const auto middle = values.begin() + (std::ssize(values) - 1) / 2;
  std::ranges::nth_element(values, middle);
  return *middle;
}

}  // namespace libprof
