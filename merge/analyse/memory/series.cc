#include "merge/analyse/memory/series.h"

#include <algorithm>
#include <span>

namespace libprof {

void Series::Add(Level level) {
  constexpr size_t kMaxLevels = size_t{1} << 18;
  if (levels_.size() == kMaxLevels) Thin();
  if (!levels_.empty()) level.at_ns = std::max(level.at_ns, levels_.back().at_ns);
  levels_.push_back(level);
}

void Series::Jump(Level level) {
  if (!levels_.empty()) Add({level.at_ns, levels_.back().bytes});
  Add(level);
}

// By time, so that the start of a run keeps as much detail as its end.
void Series::Thin() {
  const int64_t step_ns =
      (levels_.back().at_ns - levels_.front().at_ns) / (std::ssize(levels_) / 16) + 1;
  std::vector<Level> kept;
  for (auto first = levels_.begin(); first != levels_.end();) {
    const auto end =
        std::ranges::upper_bound(first, levels_.end(), first->at_ns + step_ns, {}, &Level::at_ns);
    const auto low = std::ranges::min_element(first, end, {}, &Level::bytes);
    const auto high = std::ranges::max_element(first, end, {}, &Level::bytes);
    kept.insert(kept.end(), {*first, *std::min(low, high), *std::max(low, high), end[-1]});
    first = end;
  }
  levels_ = std::move(kept);
}

double Series::At(int64_t ns) const {
  const auto after = std::ranges::upper_bound(levels_, ns, {}, &Level::at_ns);
  if (after == levels_.end()) return levels_.back().bytes;
  const Level& before = after[-1];
  return before.bytes + (after->bytes - before.bytes) * static_cast<double>(ns - before.at_ns) /
                            static_cast<double>(after->at_ns - before.at_ns);
}

Series::Stretch Series::Over(int64_t begin_ns, int64_t end_ns) const {
  if (levels_.empty()) return {};
  begin_ns = std::max(begin_ns, levels_.front().at_ns);
  end_ns = std::min(end_ns, levels_.back().at_ns);
  if (begin_ns > end_ns) return {};
  Level last{begin_ns, At(begin_ns)};
  Stretch stretch{.time_ns = end_ns - begin_ns, .change = At(end_ns) - last.bytes};
  const auto add = [&](const Level& level, bool is_known) {
    stretch.area += (last.bytes + level.bytes) / 2 * static_cast<double>(level.at_ns - last.at_ns);
    last = level;
    if (!is_known) return;
    if (!stretch.highest || level.bytes > stretch.highest->bytes) stretch.highest = level;
    if (!stretch.lowest || level.bytes < stretch.lowest->bytes) stretch.lowest = level;
  };
  add(last, is_exact_);
  for (auto level = std::ranges::lower_bound(levels_, begin_ns, {}, &Level::at_ns);
       level != levels_.end() && level->at_ns <= end_ns; ++level) {
    add(*level, true);
  }
  add({end_ns, At(end_ns)}, is_exact_);
  return stretch;
}

std::vector<Level> Series::Outline(size_t points, bool lows) const {
  std::vector<Level> outline;
  if (levels_.empty()) return outline;
  const int64_t step_ns =
      (levels_.back().at_ns - levels_.front().at_ns) / static_cast<int64_t>(points) + 1;
  for (int64_t ns = levels_.front().at_ns; ns <= levels_.back().at_ns; ns += step_ns) {
    const Stretch stretch = Over(ns, ns + step_ns - 1);
    if (const std::optional<Level>& level = lows ? stretch.lowest : stretch.highest)
      outline.push_back(*level);
  }
  return outline;
}

}  // namespace libprof
