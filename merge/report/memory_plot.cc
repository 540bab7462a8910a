#include <fmt/format.h>

#include "merge/base/formatter.h"
#include "merge/report/chart.h"
#include "merge/report/memory.h"

namespace libprof {
namespace {

struct NamedCurve {
  std::string label;
  std::vector<Level> levels;
};

// Of many curves it draws the first few in colour, and an even choice of the others.
Chart TimeChartOf(std::string title, const std::vector<NamedCurve>& curves, double unit,
                  double height) {
  constexpr size_t kNamed = 4;
  constexpr size_t kMaxCurves = 128;
  Chart chart{.title = std::move(title), .x_title = "seconds", .height = height};
  for (size_t at = 0; at < curves.size(); at += at < kNamed ? 1 : curves.size() / kMaxCurves + 1) {
    Chart::Line& line =
        chart.lines.emplace_back(at < kNamed ? Chart::Line{curves[at].label}
                                             : Chart::Line{.style = Chart::Line::Style::kFaint});
    for (const Level& level : curves[at].levels) {
      line.points.push_back(
          {std::max(static_cast<double>(level.at_ns) / 1e9, 0.0), level.bytes / unit});
    }
  }
  if (chart.lines.size() > kNamed) {
    chart.lines.back().label = fmt::format("{} of the other {}", Count(chart.lines.size() - kNamed),
                                           Count(curves.size() - kNamed));
  }
  return chart;
}

Chart SizeChartOf(std::string_view title, const std::vector<NamedCurve>& curves) {
  const bool in_gib = std::ranges::any_of(curves, [](const NamedCurve& curve) {
    return std::ranges::any_of(curve.levels,
                               [](const Level& level) { return level.bytes >= 4.0 * (1 << 30); });
  });
  return TimeChartOf(fmt::format("{}, {}", title, in_gib ? "GiB" : "MiB"), curves,
                     in_gib ? 1 << 30 : 1 << 20, 200);
}

std::vector<NamedCurve> CurvesOfGpus(const Memory& memory, GpuUse::Gauge GpuUse::*gauge) {
  std::vector<NamedCurve> curves;
  for (const GpuUse& gpu : memory.gpus) {
    if ((gpu.*gauge).unavailable.empty()) curves.push_back({ShortName(gpu), (gpu.*gauge).curve});
  }
  return curves;
}

}  // namespace

std::string PlotMemory(const Run& run, const Memory& memory) {
  const auto label = [&](uint32_t index) {
    return fmt::format("rank {}", run.ranks[index].process.rank);
  };
  std::vector<NamedCurve> resident;
  std::vector<NamedCurve> cores;
  for (const uint32_t index : memory.on_hosts.measured) {
    resident.push_back({label(index)});
    cores.push_back({label(index)});
    for (const RankMemory::Point& point : memory.ranks[index].curve) {
      resident.back().levels.push_back({point.at_ns, static_cast<double>(point.resident)});
      cores.back().levels.push_back({point.at_ns, point.cores});
    }
  }
  std::vector<NamedCurve> children;
  std::vector<NamedCurve> pools;
  for (uint32_t index = 0; index < memory.ranks.size(); ++index) {
    if (const ChildrenMemory& own = memory.ranks[index].children; own.count != 0)
      children.push_back({label(index), own.curve});
    for (const PoolMemory& pool : memory.devices[index].pools)
      pools.push_back({fmt::format("{}, GPU {}", label(index), pool.device), pool.curve});
  }
  std::vector<NamedCurve> allocated;
  for (const uint32_t index : memory.on_devices.measured)
    allocated.push_back({label(index), memory.devices[index].curve});

  std::vector<Chart> charts{
      SizeChartOf("Resident memory", resident),
      SizeChartOf("Held by the ranks' children", children),
      TimeChartOf("CPU use, cores", cores, 1, 110),
      SizeChartOf("Allocated on GPUs", allocated),
      SizeChartOf("In use in the frameworks' pools", pools),
      SizeChartOf("In use on each GPU, by anyone", CurvesOfGpus(memory, &GpuUse::memory)),
      TimeChartOf("GPU utilisation, %", CurvesOfGpus(memory, &GpuUse::busy), 1, 110),
      TimeChartOf("GPU power, W", CurvesOfGpus(memory, &GpuUse::power), 1, 110)};
  std::erase_if(charts, [](const Chart& chart) { return chart.lines.empty(); });
  if (charts.empty()) return "";
  // So that all have one axis of time.
  double end_s = 0;
  for (const Chart& chart : charts) {
    for (const Chart::Line& line : chart.lines)
      end_s = std::max(end_s, line.points.empty() ? 0 : line.points.back().x);
  }
  std::vector<std::vector<Chart>> rows;
  for (Chart& chart : charts) {
    chart.least_x_end = end_s;
    rows.push_back({std::move(chart)});
  }
  return DrawCharts("Memory and utilisation over time", rows);
}

}  // namespace libprof
