#include "merge/analyse/memory/gpus.h"

#include <fmt/format.h>

namespace libprof {
namespace {

using GpuReadings = std::vector<GpuUsage::Reading>;

template <typename Value>
Series ReadGauge(const GpuReadings& readings, uint16_t GpuReading::*error, Value value,
                 size_t points, GpuUse::Gauge& gauge) {
  Series series;
  for (const GpuUsage::Reading& reading : readings) {
    if (reading.*error == 0)
      series.Add({reading.at_ns, static_cast<double>(std::invoke(value, reading))});
  }
  if (const Series::Stretch whole = series.Whole(); whole.highest) {
    gauge = {{}, *whole.highest, whole.Mean(), series.Outline(points)};
  } else {
    gauge = {{.code = Diagnostic::Code::kNvmlError, .count = readings.front().*error}};
  }
  return series;
}

void MeasureGpu(GpuReadings& readings, size_t points, GpuUse& gpu) {
  std::ranges::stable_sort(readings, {}, &GpuUsage::Reading::at_ns);
  const Series used =
      ReadGauge(readings, &GpuReading::memory_error, &GpuReading::used, points, gpu.memory);
  gpu.growth = MeasureGrowth(used.levels());
  ReadGauge(readings, &GpuReading::busy_error, &GpuReading::busy_percent, points, gpu.busy);
  ReadGauge(
      readings, &GpuReading::power_error,
      [](const GpuReading& reading) { return reading.milliwatts / 1e3; }, points, gpu.power);
  for (const GpuUsage::Reading& reading : readings) {
    if (reading.memory_error == GpuReading::kLost && !gpu.lost_ns) gpu.lost_ns = reading.at_ns;
    if (reading.memory_error != 0) continue;
    gpu.total = reading.total;
    gpu.last_used = reading.used;
  }
}

}  // namespace

std::vector<GpuUse> MeasureGpus(const Run& run, size_t points, std::vector<uint32_t>& damaged,
                                uint64_t last_readings) {
  const GpuUse::Gauge unread{{Diagnostic::Code::kGpuNotRead}};
  std::vector<GpuUse> gpus;
  std::map<std::string, size_t> by_uuid;
  for (const Device& device : run.devices) {
    by_uuid.try_emplace(device.info.uuid, gpus.size());
    gpus.push_back({device.info.uuid, device.host, device.ranks, unread, unread, unread});
  }
  // A host at a time, since a GPU's readings may be spread over the ranks there.
  std::map<std::string, std::vector<const RankTrace*>> hosts;
  for (const RankTrace& rank : run.ranks) hosts[rank.process.host].push_back(&rank);
  for (const auto& [host, ranks] : hosts) {
    std::map<std::string, GpuReadings> readings;
    for (const RankTrace* rank : ranks) {
      const GpuUsage usage = LoadGpuUsage(*rank, last_readings);
      if (usage.damaged) damaged.push_back(rank->process.rank);
      for (const GpuUsage::Reading& reading : usage.readings) {
        readings[{reading.uuid.begin(), reading.uuid.end()}].push_back(reading);
      }
    }
    for (auto& [uuid, own] : readings) {
      const auto [known, added] = by_uuid.try_emplace(uuid, gpus.size());
      if (added) gpus.push_back({uuid, host});
      MeasureGpu(own, points, gpus[known->second]);
    }
  }
  std::ranges::sort(damaged);
  return gpus;
}

}  // namespace libprof
