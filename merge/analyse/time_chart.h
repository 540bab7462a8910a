#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <vector>

namespace libprof {

// What the ranks were doing over time, on a grid of a fixed size.
class TimeChart {
 public:
  enum class State : uint8_t { kCompute, kMpi, kWaiting };
  using Cell = std::array<float, 3>;  // Nanoseconds, by State.

  TimeChart(size_t ranks, int64_t begin_ns, int64_t end_ns);

  // `rank` is an index into Run::ranks. What lies outside the chart is left out.
  void Add(uint32_t rank, int64_t begin_ns, int64_t end_ns, State state);

  int64_t begin_ns() const { return begin_ns_; }
  int64_t bin_ns() const { return bin_ns_; }
  size_t bins() const { return bins_; }
  size_t ranks_per_row() const { return ranks_per_row_; }
  const std::vector<Cell>& cells() const { return cells_; }  // Row after row.

 private:
  int64_t begin_ns_;
  size_t ranks_per_row_;
  int64_t bin_ns_ = 1;
  size_t bins_ = 1;
  std::vector<Cell> cells_;
};

}  // namespace libprof
