#include "merge/report/what_if.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include "merge/report/diagnostics.h"
#include "merge/report/report_json.h"
#include "merge/report/text_table.h"

namespace libprof {
namespace {

std::string ScenarioText(const Scenario& scenario) {
  std::vector<std::string> parts;
  if (!scenario.like_the_others.empty())
    parts.push_back(Ranks(scenario.like_the_others) + " like the others");
  if (scenario.balance)
    parts.push_back((scenario.balance->empty() ? "all work" : *scenario.balance) + " balanced");
  for (const Scenario::Speedup& speedup : scenario.speedups)
    parts.push_back(fmt::format("{} {:g} times as fast", speedup.name, speedup.factor));
  if (scenario.ideal_network) parts.emplace_back("an ideal network");
  if (scenario.latency_ns != 0) parts.push_back(Duration(scenario.latency_ns) + " more latency");
  return fmt::to_string(fmt::join(parts, ", and "));
}

std::vector<std::string> WeaknessesOf(const Prediction& prediction) {
  std::vector<std::string> texts = Explain(prediction.caveats);
  for (std::string& text : texts) text = fmt::format("This prediction is weak: {}.", text);
  return texts;
}

}  // namespace

std::string WhatIfText(const Scenario& scenario, const Prediction& prediction) {
  const int64_t gain_ns = prediction.measured_ns - prediction.predicted_ns;
  const double share = Ratio(std::abs(gain_ns), prediction.measured_ns);
  const std::string change =
      share < 0.0005 ? "no change"
                     : fmt::format("{:.1f}% ({}) {}", 100 * share, Duration(std::abs(gain_ns)),
                                   gain_ns > 0 ? "shorter" : "longer");
  std::string text =
      Wrapped("", "With " + ScenarioText(scenario)) +
      fmt::format("  measured   {}\n  predicted  {}: {}\n", Duration(prediction.measured_ns),
                  Duration(prediction.predicted_ns), change);
  for (const std::string& weakness : WeaknessesOf(prediction)) text += Wrapped("  ", weakness);
  return text;
}

std::string WhatIfJson(const Scenario& scenario, const Prediction& prediction,
                       const std::vector<std::string>& warnings) {
  constexpr int kWhatIfSchema = 1;
  std::vector<std::string> all = WeaknessesOf(prediction);
  all.insert(all.end(), warnings.begin(), warnings.end());
  return Dump({{"schema", kWhatIfSchema},
               {"scenario", ScenarioText(scenario)},
               {"measured_s", Seconds(prediction.measured_ns)},
               {"predicted_s", Seconds(prediction.predicted_ns)},
               {"warnings", all}});
}

}  // namespace libprof
