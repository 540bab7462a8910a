// It holds numbers alone, and none of the run's names, so nothing in it needs escaping.

#include <fmt/format.h>

#include <cmath>
#include <functional>

#include "merge/base/words.h"
#include "merge/write/memory.h"

namespace libprof {
namespace {

using Point = RankMemory::Point;

constexpr double kWidth = 1130;
constexpr double kLeft = 76;
constexpr double kRight = kWidth - 24;
constexpr size_t kMaxLines = 256;
constexpr auto kColours =
    std::to_array<std::string_view>({"#ec8420", "#2b66a8", "#3d9a86", "#8e5bb5"});
constexpr std::string_view kRestColour = "#b4bdc9";

double RoundStep(double least) {
  const double power = std::pow(10, std::floor(std::log10(least)));
  for (const double factor : {1, 2, 5}) {
    if (factor * power >= least) return factor * power;
  }
  return 10 * power;
}

std::string Text(double x, double y, std::string_view anchor, std::string_view text,
                 std::string_view colour = "#5b6675") {
  return fmt::format(R"(<text x="{:.0f}" y="{:.0f}" text-anchor="{}" style="fill: {}">{}</text>)",
                     x, y, anchor, colour, text) +
         "\n";
}

class Plotter {
 public:
  // Of many ranks it draws those with the highest peaks, and an even choice of the others.
  Plotter(const Run& run, const Memory& memory) : run_(run), memory_(memory) {
    const size_t stride = memory.measured.size() / kMaxLines + 1;
    for (size_t at = 0; at < memory.measured.size(); at += at < kColours.size() ? 1 : stride) {
      drawn_.push_back(memory.measured[at]);
      end_s_ = std::max(end_s_, SecondsOf(memory.ranks[drawn_.back()].curve.back()));
    }
  }

  std::string Panel(std::string_view title, double top, double height,
                    const std::function<double(const Point&)>& value) const {
    double most = 1;
    for (const uint32_t index : drawn_) {
      for (const Point& point : memory_.ranks[index].curve) most = std::max(most, value(point));
    }
    const double step = RoundStep(most * 40 / height);
    const double steps = std::ceil(most / step);
    const auto y = [&](double of) { return top + height - of / (steps * step) * height; };
    std::string svg = Text(kLeft, top - 10, "start", title);
    for (int at = 0; at <= steps; ++at) {
      svg += fmt::format(R"(<path d="M{} {:.1f}H{}" stroke="#dde2e9"/>)", kLeft, y(at * step),
                         kRight) +
             Text(kLeft - 8, y(at * step) + 4, "end", fmt::format("{:g}", at * step));
    }
    for (size_t at = drawn_.size(); at-- > 0;) {
      svg += fmt::format(R"(<polyline fill="none" stroke="{}" stroke-width="1.5" points=")",
                         ColourOf(at));
      for (const Point& point : memory_.ranks[drawn_[at]].curve) {
        svg += fmt::format("{:.0f},{:.0f} ", X(SecondsOf(point)), y(value(point)));
      }
      svg += "\"/>\n";
    }
    const double every_s = RoundStep(end_s_ / 10);
    for (int at = 0; at * every_s <= end_s_; ++at) {
      svg +=
          Text(X(at * every_s), top + height + 18, "middle", fmt::format("{:g} s", at * every_s));
    }
    return svg;
  }

  std::string Legend(double y) const {
    const size_t named = std::min(drawn_.size(), kColours.size());
    const auto x = [](size_t at) { return kLeft + 300 + 110 * static_cast<double>(at); };
    std::string svg;
    for (size_t at = 0; at < named; ++at) {
      svg += Text(x(at), y, "start", fmt::format("rank {}", run_.ranks[drawn_[at]].process.rank),
                  ColourOf(at));
    }
    if (drawn_.size() == named) return svg;
    return svg + Text(x(named), y, "start",
                      fmt::format("in grey, {} of the other {}", Count(drawn_.size() - named),
                                  Count(memory_.measured.size() - named)));
  }

 private:
  static double SecondsOf(const Point& point) {
    return std::max(static_cast<double>(point.at_ns) / 1e9, 0.0);
  }
  static std::string_view ColourOf(size_t at) {
    return at < kColours.size() ? kColours.at(at) : kRestColour;
  }
  double X(double seconds) const { return kLeft + seconds / end_s_ * (kRight - kLeft); }

  const Run& run_;
  const Memory& memory_;
  std::vector<uint32_t> drawn_;
  double end_s_ = 1e-3;
};

}  // namespace

std::string PlotMemory(const Run& run, const Memory& memory) {
  const Plotter plotter(run, memory);
  const bool in_gib = memory.ranks[memory.measured.front()].peak >= uint64_t{4} << 30;
  const double unit = in_gib ? 1 << 30 : 1 << 20;
  return fmt::format(
      R"(<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 {} 470" font-family="sans-serif" font-size="12" role="img" aria-label="Memory and CPU use over time">
<rect width="100%" height="100%" fill="white"/>
{}{}{}</svg>
)",
      kWidth, plotter.Legend(20),
      plotter.Panel(in_gib ? "Resident memory, GiB" : "Resident memory, MiB", 30, 240,
                    [&](const Point& point) { return static_cast<double>(point.resident) / unit; }),
      plotter.Panel("CPU use, cores", 330, 110, &Point::cores));
}

}  // namespace libprof
