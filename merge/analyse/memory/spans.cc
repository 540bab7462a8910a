#include "merge/analyse/memory/spans.h"

namespace libprof {
namespace {

void KeepLower(const Series& headroom, const NamedSpan& span, SpanLevels& levels) {
  if (const std::optional<Level> low = headroom.Over(span.begin_ns, span.end_ns).lowest) {
    levels.headroom = std::min(levels.headroom.value_or(low->bytes), low->bytes);
  }
}

void Cover(const Series& series, const NamedSpan& span, SpanLevels& levels) {
  const Series::Stretch stretch = series.Over(span.begin_ns, span.end_ns);
  levels.time_ns += static_cast<double>(stretch.time_ns);
  levels.area += stretch.area;
  levels.change += stretch.change;
  if (stretch.highest && (!levels.peak || stretch.highest->bytes > levels.peak->bytes))
    levels.peak = stretch.highest;
}

void Cover(const RankSeries& series, const NamedSpan& span, SpanMemory& own) {
  Cover(series.host, span, own.host);
  Cover(series.device, span, own.device);
  KeepLower(series.host_headroom, span, own.host);
  for (const Series& headroom : series.device_headrooms) KeepLower(headroom, span, own.device);
}

void AddRankLevels(uint32_t rank, const SpanLevels& own, SpanLevels& all) {
  if (!own.peak) return;
  if (!all.peak || own.peak->bytes > all.peak->bytes) {
    all.peak = own.peak;
    all.peak_rank = rank;
  }
  if (own.headroom) all.headroom = std::min(all.headroom.value_or(*own.headroom), *own.headroom);
  all.time_ns += own.time_ns;
  all.area += own.area;
  all.change += own.change;
  all.peaks += own.peak->bytes;
  ++all.ranks;
}

void AddRankLevels(uint32_t rank, const SpanMemory& own, SpanMemory& all) {
  all.count += own.count;
  AddRankLevels(rank, own.host, all.host);
  AddRankLevels(rank, own.device, all.device);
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

std::vector<SpanMemory> SpanMeter::Regions(const Catalog& catalog) const {
  std::vector<SpanMemory> regions;
  for (const auto& [name, region] : regions_)
    regions.emplace_back(region).name = catalog.text(name);
  std::ranges::stable_sort(regions, std::greater(), [](const SpanMemory& region) {
    return std::pair(region.device.peak.value_or(Level{}).bytes,
                     region.host.peak.value_or(Level{}).bytes);
  });
  return regions;
}

}  // namespace libprof
