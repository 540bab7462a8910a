#include "merge/write/counter_painter.h"

#include <fmt/format.h>

#include <bit>

#include "merge/analyse/memory/memory.h"

namespace libprof {
namespace {

constexpr size_t kPointsOfRun = size_t{1} << 18;

}  // namespace

void PaintCounters(const Run& run, const Selection& selection, XSpaceWriter& space,
                   XPlaneWriter& host) {
  const size_t points =
      std::max<size_t>(kPointsOfRun / std::max(selection.ranks.CountBelow(run.world_size), 1U), 16);
  XLineWriter line = space.NewLine();
  bool shown = false;
  for (const RankTrace& rank : run.ranks) {
    if (!selection.HasRank(rank.process.rank)) continue;
    Usage usage = LoadUsage(rank);
    std::erase_if(usage.readings, [&](const Usage::Reading& reading) {
      return reading.at_ns < 0 || !selection.Overlaps(reading.at_ns, reading.at_ns);
    });
    if (usage.readings.size() < 2) continue;
    const XId memory =
        host.AddEventType(fmt::format("memory of rank {}", rank.process.rank), "", {});
    const XId cpu = host.AddEventType(fmt::format("CPU use of rank {}", rank.process.rank), "", {});
    const auto add = [&](XId track, const char* unit, int64_t at_ns, double value) {
      line.AddEvent(track, Picoseconds(at_ns), 0,
                    {{host.InternText(unit), XStat::Kind::kReal, std::bit_cast<uint64_t>(value)}});
    };
    // A counter holds its value until the next, and CPU use is of the time before a point.
    const std::vector<RankMemory::Point> curve = CurveOf(usage.readings, points);
    for (size_t at = 0; at < curve.size(); ++at) {
      add(memory, "MiB", curve[at].at_ns, static_cast<double>(curve[at].resident) / (1 << 20));
      add(cpu, "cores", curve[at].at_ns, curve[std::min(at + 1, curve.size() - 1)].cores);
    }
    shown = true;
  }
  if (shown) host.AddLine("_counters_", std::move(line));
}

}  // namespace libprof
