#include "merge/analyse/time_chart.h"

#include <atomic>
#include <cmath>

namespace libprof {
namespace {

constexpr size_t kMaxCells = size_t{3} << 19;
constexpr size_t kMaxRows = 4096;
constexpr size_t kMaxBins = size_t{1} << 15;

}  // namespace

TimeChart TimeChart::Over(size_t ranks, int64_t from_ns, int64_t to_ns) {
  TimeChart chart{.begin_ns = from_ns, .ranks_per_row = (ranks - 1) / kMaxRows + 1};
  const size_t rows = chart.Cells(ranks);
  const int64_t span_ns = std::max<int64_t>(to_ns - from_ns, 1);
  chart.bin_ns = (span_ns - 1) / static_cast<int64_t>(std::min(kMaxBins, kMaxCells / rows)) + 1;
  chart.bins = static_cast<size_t>((span_ns - 1) / chart.bin_ns + 1);
  return chart;
}

ChartBuilder::RankWriter::RankWriter(ChartBuilder& builder, uint32_t rank)
    : bin_end_ns_(builder.chart_.begin_ns),
      chart_(builder.chart_),
      row_(&builder.parts_[3 * (rank / chart_.ranks_per_row) * chart_.bins]) {}

void ChartBuilder::RankWriter::Flush() {
  const double scale = kWholeBin / static_cast<double>(chart_.bin_ns);
  for (size_t state = 0; state < times_ns_.size(); ++state) {
    const int64_t ns = std::exchange(times_ns_.at(state), 0);
    if (ns == 0 || static_cast<size_t>(bin_) >= chart_.bins) continue;
    const auto part = static_cast<uint32_t>(static_cast<double>(ns) * scale);
    uint32_t& sum = row_[3 * static_cast<size_t>(bin_) + state];
    if (chart_.ranks_per_row == 1) {
      sum += part;
    } else {
      __atomic_fetch_add(&sum, part, __ATOMIC_RELAXED);
    }
  }
}

int64_t ChartBuilder::RankWriter::FillUpTo(int64_t begin_ns, int64_t end_ns,
                                           TimeChart::State state) {
  while (end_ns > bin_end_ns_) {
    const int64_t inside_ns = std::max<int64_t>(bin_end_ns_ - begin_ns, 0);
    times_ns_.at(static_cast<size_t>(state)) += inside_ns;
    begin_ns += inside_ns;
    Flush();
    bin_end_ns_ = std::cmp_equal(++bin_, chart_.bins) ? kNeverNs : bin_end_ns_ + chart_.bin_ns;
  }
  return begin_ns;
}

TimeChart ChartBuilder::Finish(Executor& executor) {
  constexpr double kWholeCell = 31;
  using Stretch = std::pair<size_t, std::vector<uint32_t>>;  // With where it begins.
  executor.Reduce(
      executor.Split(executor.processes().size()),
      [&](uint32_t process) {
        if (process == 0) return Stretch();
        const auto first = std::ranges::find_if(parts_, std::identity());
        const auto last =
            std::find_if(parts_.rbegin(), std::reverse_iterator(first), std::identity()).base();
        return Stretch(first - parts_.begin(), {first, last});
      },
      [&](const Stretch& theirs) {
        for (size_t at = 0; at < theirs.second.size(); ++at)
          parts_[theirs.first + at] += theirs.second[at];
      });
  chart_.cells.resize(parts_.size() / 3);
  executor.ForEach(executor.ForLeader(chart_.cells.size() / chart_.bins), [&](size_t row) {
    const size_t members = std::min(chart_.ranks_per_row, ranks_ - row * chart_.ranks_per_row);
    const double scale = kWholeCell / kWholeBin / static_cast<double>(members);
    for (size_t cell = row * chart_.bins; cell < (row + 1) * chart_.bins; ++cell) {
      uint32_t word = 0;
      for (const uint32_t part : std::span(parts_).subspan(3 * cell, 3))
        word = word << 5 | static_cast<uint32_t>(std::min(part * scale + 0.5, kWholeCell));
      chart_.cells[cell] = static_cast<uint16_t>(word);
    }
  });
  return std::move(chart_);
}

}  // namespace libprof
