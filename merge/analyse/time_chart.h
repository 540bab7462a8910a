#pragma once

#include <array>

#include "merge/base/pack.h"
#include "merge/exec/executor.h"

namespace libprof {

// What the ranks were doing over time, on a grid of a fixed size.
struct TimeChart {
  enum class State : uint8_t { kCompute, kMpi, kWaiting };

  int64_t begin_ns = 0;
  int64_t bin_ns = 1;
  size_t bins = 1;
  size_t ranks_per_row = 1;
  // Row after row. Each has five bits for each State's part of its time, with kCompute highest.
  std::vector<uint16_t> cells;

  // With no cells yet.
  static TimeChart Over(size_t ranks, int64_t from_ns, int64_t to_ns);
  size_t Cells(size_t ranks) const { return ((ranks - 1) / ranks_per_row + 1) * bins; }
};
LIBPROF_PACK(TimeChart, begin_ns, bin_ns, bins, ranks_per_row, cells)

// Fills a chart. Its sums are integers, so the order of adding does not matter.
class ChartBuilder {
 public:
  // Adds one rank's time, in order. Threads may use different ones at once.
  class RankWriter {
   public:
    // `rank` is an index into Run::ranks.
    RankWriter(ChartBuilder& builder, uint32_t rank);

    // What lies outside the chart is left out.
    void Add(int64_t begin_ns, int64_t end_ns, TimeChart::State state) {
      if (end_ns > bin_end_ns_) [[unlikely]]
        begin_ns = FillUpTo(begin_ns, end_ns, state);
      times_ns_[static_cast<size_t>(state)] += end_ns - begin_ns;
    }
    void Flush();

   private:
    // Returns where the rest begins, which lies in one bin.
    int64_t FillUpTo(int64_t begin_ns, int64_t end_ns, TimeChart::State state);

    std::array<int64_t, 3> times_ns_{};
    int64_t bin_end_ns_;
    int64_t bin_ = -1;  // Before the chart, and `bins` is after it.
    const TimeChart& chart_;
    uint32_t* row_;
  };

  ChartBuilder(size_t ranks, TimeChart chart)
      : ranks_(ranks), chart_(std::move(chart)), parts_(3 * chart_.Cells(ranks)) {}

  // The leader gets the sum of all processes.
  TimeChart Finish(Executor& executor);

 private:
  static constexpr double kWholeBin = 1 << 20;

  size_t ranks_;
  TimeChart chart_;
  std::vector<uint32_t> parts_;  // By cell and State.
};

}  // namespace libprof
