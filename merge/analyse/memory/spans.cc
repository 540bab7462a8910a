#include "merge/analyse/memory/spans.h"

namespace libprof {
namespace {

void KeepLower(std::optional<double>& lowest, std::optional<double> bytes) {
  if (bytes) lowest = std::min(lowest.value_or(*bytes), *bytes);
}

// Returns whether `level` is the higher.
bool KeepHigher(std::optional<Level>& highest, std::optional<Level> level) {
  if (!level || (highest && highest->bytes >= level->bytes)) return false;
  highest = level;
  return true;
}

void CoverHeadroom(const Series& headroom, const NamedSpan& span, SpanLevels& levels) {
  const Series::Stretch stretch = headroom.Over(span.begin_ns, span.end_ns);
  if (stretch.lowest) KeepLower(levels.headroom, stretch.lowest->bytes);
  if (stretch.time_ns > 0) KeepLower(levels.interpolated_headroom, stretch.Mean());
}

void Cover(const Series& series, const NamedSpan& span, SpanLevels& levels) {
  const Series::Stretch stretch = series.Over(span.begin_ns, span.end_ns);
  levels.time_ns += static_cast<double>(stretch.time_ns);
  levels.area += stretch.area;
  levels.change += stretch.change;
  KeepHigher(levels.peak, stretch.highest);
  if (stretch.time_ns > 0)
    KeepHigher(levels.interpolated_peak, Level{span.begin_ns, stretch.Mean()});
}

void Cover(const RankSeries& series, const NamedSpan& span, SpanMemory& own) {
  Cover(series.host, span, own.host);
  Cover(series.device, span, own.device);
  CoverHeadroom(series.host_headroom, span, own.host);
  for (const Series& headroom : series.device_headrooms) CoverHeadroom(headroom, span, own.device);
}

void AddRankLevels(uint32_t rank, const SpanLevels& own, SpanLevels& all) {
  const std::optional<Level> peak = own.peak ? own.peak : own.interpolated_peak;
  if (!peak) return;
  all.has_reading = all.has_reading || own.peak.has_value();
  if (KeepHigher(all.peak, peak)) all.peak_rank = rank;
  KeepLower(all.headroom, own.peak ? own.headroom : own.interpolated_headroom);
  all.time_ns += own.time_ns;
  all.area += own.area;
  all.change += own.change;
  all.peaks += peak->bytes;
  ++all.ranks;
}

void AddRankLevels(uint32_t rank, const SpanMemory& own, SpanMemory& all) {
  all.count += own.count;
  AddRankLevels(rank, own.host, all.host);
  AddRankLevels(rank, own.device, all.device);
}

// Interpolation alone is no measurement.
SpanMemory Measured(SpanMemory span) {
  for (SpanLevels* levels : {&span.host, &span.device}) {
    if (!levels->has_reading) *levels = {};
  }
  return span;
}

}  // namespace

RankSpans::RankSpans(const RankSeries& series, const ScratchList<NamedSpan>& ranges,
                     const Steps& all_steps) {
  for (const NamedSpan& range : ranges.Forwards()) {
    SpanMemory& own = regions[range.id];
    ++own.count;
    Cover(series, range, own);
  }
  if (series.host.levels().empty() && series.device.levels().empty()) return;
  for (const NamedSpan& span : all_steps.series_spans) Cover(series, span, steps.emplace_back());
}

SpanMeter::SpanMeter(const Steps& steps) {
  uint64_t step = 1;
  for (const Spread& entry : steps.series)
    steps_.push_back({.first_step = std::exchange(step, step + entry.count), .count = entry.count});
}

void SpanMeter::Add(uint32_t rank, const RankSpans& own) {
  for (const auto& [name, region] : own.regions) AddRankLevels(rank, region, regions_[name]);
  for (size_t at = 0; at < own.steps.size(); ++at) AddRankLevels(rank, own.steps[at], steps_[at]);
}

std::vector<SpanMemory> SpanMeter::EachStep() const {
  std::vector<SpanMemory> steps(steps_.size());
  std::ranges::transform(steps_, steps.begin(), Measured);
  return steps;
}

std::vector<SpanMemory> SpanMeter::Regions(const Catalog& catalog) const {
  std::vector<SpanMemory> regions;
  for (const auto& [name, region] : regions_)
    regions.emplace_back(Measured(region)).name = catalog.text(name);
  std::ranges::stable_sort(regions, std::greater(), [](const SpanMemory& region) {
    return std::pair(region.device.peak.value_or(Level{}).bytes,
                     region.host.peak.value_or(Level{}).bytes);
  });
  return regions;
}

}  // namespace libprof
