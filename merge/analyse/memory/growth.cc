#include "merge/analyse/memory/growth.h"

#include <algorithm>
#include <array>
#include <optional>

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

}  // namespace

Growth MeasureGrowth(std::span<const Level> levels) {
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
          .is_leak = grown >= kLeastBytes && rises >= kLeastRises && !falls && step >= usual / 3};
}

}  // namespace libprof
