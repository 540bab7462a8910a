#include "proto/values.h"

#include <algorithm>
#include <array>
#include <charconv>
#include <cmath>
#include <string>

namespace libprof {
namespace {

// Takes a number, and the spaces around it, from the front of `text`.
template <typename Number>
bool TakeNumber(std::string_view& text, Number& number) {
  while (text.starts_with(' ')) text.remove_prefix(1);
  const auto result = std::from_chars(text.data(), text.data() + text.size(), number);
  text.remove_prefix(static_cast<size_t>(result.ptr - text.data()));
  while (text.starts_with(' ')) text.remove_prefix(1);
  return result.ec == std::errc();
}

bool Take(std::string_view& text, char wanted) {
  const bool found = text.starts_with(wanted);
  if (found) text.remove_prefix(1);
  return found;
}

bool IsInRange(double value) { return value >= 0 && value <= 1e18; }

}  // namespace

std::optional<uint64_t> ParseBytes(std::string_view text) {
  double number = 0;
  if (!TakeNumber(text, number)) return std::nullopt;
  std::string unit(text);
  for (char& letter : unit) letter |= 0x20;  // To lower case, in any locale.
  if (unit.ends_with('b')) unit.resize(unit.size() - (unit.size() == 3 && unit[1] == 'i' ? 2 : 1));
  constexpr auto kUnits = std::to_array<std::string_view>({"", "k", "m", "g", "t"});
  const auto* const found = std::ranges::find(kUnits, unit);
  number = std::ldexp(number, 10 * static_cast<int>(found - kUnits.begin()));
  if (found == kUnits.end() || !IsInRange(number)) return std::nullopt;
  return static_cast<uint64_t>(number);
}

std::optional<int64_t> ParseNs(std::string_view text) {
  using Unit = std::pair<std::string_view, double>;
  constexpr auto kUnits = std::to_array<Unit>(
      {{"", 1e9}, {"ms", 1e6}, {"s", 1e9}, {"m", 60e9}, {"h", 3600e9}, {"d", 86400e9}});
  double number = 0;
  if (!TakeNumber(text, number)) return std::nullopt;
  const auto* const unit = std::ranges::find(kUnits, text, &Unit::first);
  if (unit == kUnits.end() || !IsInRange(number * unit->second)) return std::nullopt;
  return static_cast<int64_t>(number * unit->second);
}

std::optional<uint32_t> ParseNumber(std::string_view text, uint32_t least, uint32_t most) {
  uint32_t number = 0;
  const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), number);
  const bool whole = error == std::errc() && end == text.data() + text.size();
  return whole && number >= least && number <= most ? std::optional(number) : std::nullopt;
}

std::optional<RankList> RankList::Parse(std::string_view text) {
  std::vector<std::pair<uint32_t, uint32_t>> ranges;
  do {
    auto& [first, last] = ranges.emplace_back();
    if (!TakeNumber(text, first)) return std::nullopt;
    last = first;
    if (Take(text, '-') && (!TakeNumber(text, last) || last < first)) return std::nullopt;
  } while (Take(text, ','));
  if (!text.empty()) return std::nullopt;

  std::ranges::sort(ranges);
  RankList list;
  for (const auto& range : ranges) {
    if (list.ranges_.empty() || range.first > list.ranges_.back().second) {
      list.ranges_.push_back(range);
    }
    list.ranges_.back().second = std::max(list.ranges_.back().second, range.second);
  }
  return list;
}

bool RankList::Has(uint32_t rank) const {
  const auto range =
      std::ranges::lower_bound(ranges_, rank, {}, [](const auto& any) { return any.second; });
  return ranges_.empty() || (range != ranges_.end() && range->first <= rank);
}

uint32_t RankList::CountBelow(uint32_t size) const {
  uint32_t count = ranges_.empty() ? size : 0;
  for (const auto& [first, last] : ranges_) {
    if (first < size) count += std::min(last, size - 1) - first + 1;
  }
  return count;
}

}  // namespace libprof
