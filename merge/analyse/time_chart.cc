#include "merge/analyse/time_chart.h"

#include <algorithm>

namespace libprof {
namespace {

constexpr size_t kMaxCells = size_t{3} << 19;
constexpr size_t kMaxRows = 4096;
constexpr size_t kMaxBins = size_t{1} << 15;

}  // namespace

TimeChart::TimeChart(size_t ranks, int64_t begin_ns, int64_t end_ns)
    : begin_ns_(begin_ns), ranks_per_row_((ranks - 1) / kMaxRows + 1) {
  const size_t rows = (ranks - 1) / ranks_per_row_ + 1;
  const int64_t span_ns = std::max<int64_t>(end_ns - begin_ns, 1);
  bin_ns_ = (span_ns - 1) / static_cast<int64_t>(std::min(kMaxBins, kMaxCells / rows)) + 1;
  bins_ = static_cast<size_t>((span_ns - 1) / bin_ns_ + 1);
  cells_.resize(rows * bins_);
}

void TimeChart::Add(uint32_t rank, int64_t begin_ns, int64_t end_ns, State state) {
  int64_t at_ns = std::max<int64_t>(begin_ns - begin_ns_, 0);
  Cell* row = &cells_[rank / ranks_per_row_ * bins_];
  for (int64_t bin = at_ns / bin_ns_;
       bin < static_cast<int64_t>(bins_) && at_ns < end_ns - begin_ns_; ++bin) {
    const int64_t to_ns = std::min(end_ns - begin_ns_, (bin + 1) * bin_ns_);
    row[bin][static_cast<size_t>(state)] += static_cast<float>(to_ns - at_ns);
    at_ns = to_ns;
  }
}

}  // namespace libprof
