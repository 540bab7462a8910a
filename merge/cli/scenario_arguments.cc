// The changes that `prof whatif` takes.
#include <fmt/format.h>

#include "merge/analyse/samples.h"
#include "merge/cli/arguments.h"
#include "proto/text.h"
#include "proto/values.h"

namespace libprof {
namespace {

// A C++ name may have a '=' of its own.
Scenario::Speedup ParseSpeedup(const std::string& text) {
  const size_t equals = text.rfind('=');
  std::string_view number =
      equals != std::string::npos ? std::string_view(text).substr(equals + 1) : "";
  if (number.ends_with('x')) number.remove_suffix(1);
  const std::optional<double> factor = ParseReal(number);
  if (equals == 0 || !factor || !(*factor >= 1e-3 && *factor <= 1e9)) {
    throw CLI::ValidationError(
        "--speedup",
        ShellWord(text) + " is not NAME=FACTOR with a factor from 0.001 up, such as solve=2");
  }
  return {text.substr(0, equals), *factor};
}

int64_t ParseLatency(const std::string& text) {
  static const std::map<std::string, double> units{{"ns", 1},        {"us", 1e3}, {"\u00b5s", 1e3},
                                                   {"\u03bcs", 1e3}, {"ms", 1e6}, {"s", 1e9}};
  const size_t begin = text.starts_with('+') ? 1 : 0;
  const size_t end = text.find_last_of("0123456789.") + 1;
  const auto unit = units.find(CLI::detail::trim_copy(text.substr(end)));
  const std::optional<double> number = ParseReal(std::string_view(text).substr(begin, end - begin));
  if (unit == units.end() || !number || !(*number >= 0 && *number * unit->second <= 10e9)) {
    throw CLI::ValidationError(
        "--latency",
        ShellWord(text) + " is not a time of up to 10 s with its unit, such as +5us or +1ms");
  }
  return std::llround(*number * unit->second);
}

}  // namespace

void AddScenario(CLI::App& command, Scenario& scenario) {
  using Texts = std::vector<std::string>;
  const std::array options{
      command
          .add_option_function<std::string>(
              "--balance", [&scenario](const std::string& name) { scenario.balance = name; },
              "Spread the time of a function, an NVTX range or a kernel evenly over the ranks "
              "(default: all work)")
          ->type_name("[NAME]")
          ->expected(0, 1),
      command
          .add_option_function<Texts>(
              "--speedup",
              [&scenario](const Texts& texts) {
                std::ranges::transform(texts, std::back_inserter(scenario.speedups), ParseSpeedup);
              },
              "Make a function, an NVTX range or a kernel FACTOR times as fast. It may be repeated")
          ->type_name("NAME=FACTOR")
          ->allow_extra_args(false),
      command
          .add_option("--like-the-others", scenario.like_the_others,
                      "Make this rank compute as fast as the median rank")
          ->type_name("RANK")
          ->delimiter(',')
          ->allow_extra_args(false),
      command
          .add_option_function<std::string>(
              "--network", [&scenario](const std::string&) { scenario.ideal_network = true; },
              "Assume an ideal network, on which messages take no time")
          ->type_name("ideal")
          ->check(CLI::IsMember({"ideal"}).description("")),
      command
          .add_option_function<std::string>(
              "--latency",
              [&scenario](const std::string& text) { scenario.latency_ns = ParseLatency(text); },
              "Add a time, such as +5us, to every message")
          ->type_name("+TIME")};
  command.callback([&scenario, options] {
    if (std::ranges::all_of(options, &CLI::Option::empty)) {
      throw CLI::ValidationError(
          "name a change: --balance, --speedup, --like-the-others, --network or --latency");
    }
    if (scenario.Names().size() > Samples::kMaxQueried)
      throw CLI::ValidationError(
          "--speedup", fmt::format("at most {} names fit in one question", Samples::kMaxQueried));
    const std::set<uint32_t> ranks(scenario.like_the_others.begin(),
                                   scenario.like_the_others.end());
    scenario.like_the_others.assign(ranks.begin(), ranks.end());
  });
}

}  // namespace libprof
