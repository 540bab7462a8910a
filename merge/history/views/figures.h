// What the views share.
#pragma once

#include <fmt/chrono.h>
#include <fmt/format.h>
#include <fmt/ranges.h>

#include "merge/base/formatter.h"
#include "merge/history/views/views.h"
#include "merge/report/report_json.h"

namespace libprof {

inline constexpr int kHistorySchema = 1;

inline std::string Time(double seconds) { return Duration(TickScale::Clamp(seconds * 1e9)); }

inline std::string Figure(bool is_bytes, double value) {
  return is_bytes ? Size(static_cast<uint64_t>(TickScale::Clamp(value))) : Time(value);
}

inline std::string SignedFigure(bool is_bytes, double value) {
  return (value < 0 ? "-" : "+") + Figure(is_bytes, std::abs(value));
}

inline std::string Capitalised(std::string text) {
  if (!text.empty()) text[0] = static_cast<char>(std::toupper(static_cast<unsigned char>(text[0])));
  return text;
}

inline std::tm StartOf(const Record& record) {
  return fmt::gmtime(static_cast<std::time_t>(std::clamp(record.start_unix_s, 0.0, 1e11)));
}

// As ISO 8601 has it.
inline std::string Timestamp(const Record& record) {
  const double fraction = std::abs(record.start_unix_s - std::trunc(record.start_unix_s));
  return fmt::format("{:%FT%T}.{:06}+00:00", StartOf(record), static_cast<int>(fraction * 1e6));
}

// What a chart's axis counts in.
struct Unit {
  double size = 1;
  std::string name;

  static Unit For(bool is_bytes, double most) {
    if (is_bytes) return most < 0x1p32 ? Unit{0x1p20, "MiB"} : Unit{0x1p30, "GiB"};
    return most < 1 ? Unit{1e-3, "ms"} : Unit{1, "s"};
  }
};

inline Json IdsOf(const Group& group) {
  return List(group, [](const Record& record) { return record.id; });
}

inline Json MetricEntry(const Metric& metric) {
  return {{"name", metric.name},
          {"region", metric.region.empty() ? Json() : Json(metric.region)},
          {"unit", metric.IsBytes() ? "bytes" : "s"}};
}

inline Json EstimateEntry(const Estimate& estimate) {
  Json entry{{"count", estimate.count},
             {"mean", estimate.mean},
             {"min", estimate.min},
             {"max", estimate.max}};
  Set(entry, "stddev", If(estimate.count > 1, estimate.stddev), "stddev_unavailable",
      "there is one run");
  return entry;
}

inline std::string RelativeText(const MetricChange& change) {
  const std::optional<double> relative = change.Relative();
  return relative ? fmt::format("{:+.1f}%", 100 * *relative) : "";
}

inline std::string FindingOn(const Metric& metric, const MetricChange& change) {
  if (change.IsWithinNoise()) return "within the noise";
  if (metric.IsBytes()) return change.Difference() > 0 ? "larger" : "smaller";
  return change.Difference() > 0 ? "slower" : "faster";
}

inline std::string RangeText(const Metric& metric, const Estimate& value) {
  if (value.count < 2) return "";
  return Figure(metric.IsBytes(), value.min) + " to " + Figure(metric.IsBytes(), value.max);
}

inline Json ChangeEntry(const MetricChange& change) {
  Json entry{{"before", change.before.mean},
             {"after", change.after.mean},
             {"difference", change.Difference()},
             {"noise", change.noise},
             {"noise_is_guessed", change.noise_is_guessed},
             {"within_noise", change.IsWithinNoise()}};
  Set(entry, "relative", change.Relative(), "relative_unavailable", "it was 0 before");
  return entry;
}

}  // namespace libprof
