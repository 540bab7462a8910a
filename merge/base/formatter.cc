#include "merge/base/formatter.h"

#include <fmt/format.h>

#include <array>

namespace libprof {
namespace {

std::string ThreeDigits(double value, std::string_view unit) {
  const int decimals = (value < 99.95 ? 1 : 0) + (value < 9.995 ? 1 : 0);
  return fmt::format("{:.{}f} {}", value, decimals, unit);
}

template <size_t kUnits>
std::string Scaled(double value, double step, const std::array<std::string_view, kUnits>& units) {
  size_t unit = 0;
  for (; unit + 1 < kUnits && value >= step - 0.5; ++unit) value /= step;
  return unit == 0 ? fmt::format("{:.0f} {}", value, units[0]) : ThreeDigits(value, units[unit]);
}

}  // namespace

std::string Count(uint64_t count) {
  std::string digits = std::to_string(count);
  for (size_t end = digits.size(); end > 3; end -= 3) digits.insert(end - 3, ",");
  return digits;
}

std::string Count(uint64_t count, std::string_view noun) {
  return fmt::format("{} {}{}", Count(count), noun, count == 1 ? "" : "s");
}

std::string Duration(int64_t ns) {
  return Scaled<4>(static_cast<double>(ns), 1000, {"ns", "us", "ms", "s"});
}

std::string Size(uint64_t bytes) {
  return Scaled<5>(static_cast<double>(bytes), 1024, {"B", "KiB", "MiB", "GiB", "TiB"});
}

std::string Shortened(const std::string& name) {
  if (name.size() <= kCellBytes) return name.empty() ? "(no name)" : name;
  size_t end = kCellBytes - 3;
  while (end > 0 && (name[end] & 0xc0) == 0x80) --end;
  return name.substr(0, end) + "...";
}

std::string Share(int64_t part, int64_t whole) {
  return fmt::format("{:.0f}%", 100 * std::min(Ratio(part, whole), 1.0));
}

std::string Percent(int64_t part, int64_t whole) {
  return whole > 0 ? fmt::format("{:.1f}%", 100 * Ratio(part, whole)) : "-";
}

std::string Ranks(std::span<const uint32_t> ranks) {
  return (ranks.size() == 1 ? "rank " : "ranks ") + Ranges(ranks);
}

std::string Ranges(std::span<const uint32_t> ranks) {
  constexpr size_t kMaxRanges = 12;
  std::string text;
  for (size_t first = 0, ranges = 0; first < ranks.size(); ++ranges) {
    if (ranges == kMaxRanges) return text + " and " + Count(ranks.size() - first) + " more";
    size_t last = first;
    while (last + 1 < ranks.size() && ranks[last + 1] == ranks[last] + 1) ++last;
    text += (first == 0 ? "" : ", ") + std::to_string(ranks[first]);
    if (last != first) text += "-" + std::to_string(ranks[last]);
    first = last + 1;
  }
  return text;
}

}  // namespace libprof
