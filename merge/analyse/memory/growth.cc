#include "merge/analyse/memory/growth.h"

#include <algorithm>
#include <array>
#include <optional>

#include "proto/training.h"

namespace libprof {
namespace {

constexpr int64_t kShortestRunNs = 3'000'000'000;
constexpr size_t kWindows = 8;
constexpr size_t kLeastRises = 5;
constexpr double kLeastBytes = 1 << 20;

using Floors = std::array<std::optional<Level>, kWindows>;

Floors FloorsOf(std::span<const Level> levels) {
  const auto length_ns = static_cast<double>(levels.back().at_ns - levels.front().at_ns);
  Floors floors;
  for (const Level& level : levels) {
    const double part = static_cast<double>(level.at_ns - levels.front().at_ns) / length_ns;
    if (part < Growth::kBegin || part >= Growth::kEnd) continue;
    const auto window =
        static_cast<size_t>((part - Growth::kBegin) / (Growth::kEnd - Growth::kBegin) * kWindows);
    std::optional<Level>& floor = floors.at(std::min(window, kWindows - 1));
    if (!floor || level.bytes < floor->bytes) floor = level;
  }
  return floors;
}

Growth GrowthToEnd(std::span<const Level> levels, double drift_bytes) {
  if (levels.empty() || levels.back().at_ns - levels.front().at_ns < kShortestRunNs) {
    return {{Diagnostic::Code::kRunTooShort}};
  }
  const Floors floors = FloorsOf(levels);
  if (!std::ranges::all_of(floors, &std::optional<Level>::has_value)) {
    return {{Diagnostic::Code::kTooFewReadings}};
  }
  const double grown = floors.back()->bytes - floors.front()->bytes;
  const double usual = grown / (kWindows - 1);
  size_t rises = 0;
  bool falls = false;
  double step = 0;
  for (size_t at = 1; at < kWindows; ++at) {
    step = floors[at]->bytes - floors[at - 1]->bytes;
    rises += step >= usual / 3 ? 1 : 0;
    falls = falls || step < -usual / 2;
  }
  return {.bytes_per_s =
              grown * 1e9 / static_cast<double>(floors.back()->at_ns - floors.front()->at_ns),
          .is_leak = grown >= std::max(kLeastBytes, drift_bytes) && rises >= kLeastRises &&
                     !falls && step >= usual / 3};
}

std::span<const Level> LevelsUntil(std::span<const Level> levels, int64_t ns) {
  return {levels.begin(), std::ranges::upper_bound(levels, ns, {}, &Level::at_ns)};
}

// The time from `from_ns` on at which much of what had grown is freed for good.
std::optional<int64_t> FindFinalFall(std::span<const Level> levels, int64_t from_ns) {
  const std::span<const Level> late = levels.subspan(LevelsUntil(levels, from_ns).size());
  if (late.empty()) return std::nullopt;
  const double highest = std::ranges::max(late, {}, &Level::bytes).bytes;
  const double fall = highest - late.back().bytes;
  if (fall < kLeastBytes) return std::nullopt;
  // A plateau belongs to what is judged, so that a ramp before it is no leak.
  auto peak = late.end() - 1;
  while (peak->bytes < highest - fall / 50) --peak;
  double lowest = peak->bytes;
  for (auto level = peak; level != late.end(); ++level) {
    lowest = std::min(lowest, level->bytes);
    if (level->bytes - lowest > fall / 8) return std::nullopt;  // The next tooth of a saw.
  }
  const int64_t begin_ns = levels.front().at_ns;
  const Level& warm = LevelsUntil(levels, begin_ns + (peak->at_ns - begin_ns) / 4).back();
  return fall >= (highest - warm.bytes) / 4 ? std::optional(peak->at_ns) : std::nullopt;
}

// The times at which the work may have ended and a teardown begun.
std::vector<int64_t> FindEndsOfWork(std::span<const Level> levels, const Steps& steps) {
  const int64_t begin_ns = levels.front().at_ns;
  const int64_t length_ns = levels.back().at_ns - begin_ns;
  std::vector<int64_t> ends_ns;
  const std::optional<int64_t> fall_ns = FindFinalFall(levels, begin_ns + length_ns / 2);
  if (fall_ns && *fall_ns - begin_ns >= length_ns / 3 * 2) ends_ns.push_back(*fall_ns);
  if (steps.series_spans.empty()) return ends_ns;
  const int64_t last_ns = steps.series_spans.back().end_ns;
  const int64_t loop_ns = last_ns - steps.series_spans.front().begin_ns;
  if (static_cast<double>(last_ns - begin_ns) >= Growth::kEnd * static_cast<double>(length_ns))
    return ends_ns;
  if (const std::optional<int64_t> ns = FindFinalFall(levels, last_ns - loop_ns / 10))
    ends_ns.push_back(*ns);
  // A shorter loop whose memory stays in use may be one that loads the data.
  if (loop_ns >= length_ns / 2) ends_ns.push_back(last_ns);
  return ends_ns;
}

}  // namespace

double DriftOf(double resident_bytes) { return std::min(resident_bytes / 100, 16 * kLeastBytes); }

Growth MeasureGrowth(std::span<const Level> levels, const Steps& steps, double drift_bytes) {
  // Importing a framework, building a model and compiling it make a steady ramp.
  if (steps.range == kTrainingStep && !steps.series_spans.empty()) {
    const size_t warm = steps.warm_up / steps.series.front().count;
    const int64_t begin_ns = steps.series_spans[std::min(warm, steps.series.size() - 1)].begin_ns;
    levels = levels.subspan(LevelsUntil(levels, begin_ns).size());
  }
  Growth growth = GrowthToEnd(levels, drift_bytes);
  if (growth.is_leak || !growth.unavailable.empty()) return growth;
  for (const int64_t end_ns : FindEndsOfWork(levels, steps)) {
    const Growth of_work = GrowthToEnd(LevelsUntil(levels, end_ns), drift_bytes);
    if (!of_work.unavailable.empty()) continue;
    growth = of_work;
    growth.has_teardown = true;
    if (growth.is_leak) break;
  }
  return growth;
}

}  // namespace libprof
