#include "collector/setting_mistakes.h"

#include <fmt/format.h>
#include <fmt/ranges.h>
#include <unistd.h>

#include "proto/settings.h"
#include "proto/spelling.h"
#include "proto/text.h"

namespace libprof {
namespace {

constexpr std::string_view kPrefix = "LIBPROF_";
// Environment modules set these for every package.
constexpr auto kOfModules = std::to_array<std::string_view>({"HOME", "ROOT", "VERSION"});

void AddBadValues(std::vector<std::string>& mistakes) {
  for (const Setting* setting : kSettings) {
    const std::string value = setting->Read();
    if (setting->Accepts(value)) continue;
    const std::vector<std::string> choices = setting->Choices();
    const std::optional<std::string> nearest = Nearest(value, choices);
    mistakes.push_back(
        fmt::format("{}={} is not {}; using {}.{}", setting->variable, ShellWord(value),
                    choices.empty() ? std::string(setting->form)
                                    : fmt::format("one of {}", fmt::join(choices, ", ")),
                    setting->fallback.empty() ? "none" : setting->fallback,
                    nearest ? " Did you mean " + *nearest + "?" : ""));
  }
  if (const std::string mistake = WindowMistake(); !mistake.empty()) {
    mistakes.push_back(mistake + "; using never.");
  }
}

void AddUnknownNames(std::vector<std::string>& mistakes) {
  std::vector<std::string> names;
  names.reserve(kSettings.size());
  for (const Setting* setting : kSettings) names.emplace_back(setting->variable + kPrefix.size());
  for (char** entry = environ; entry != nullptr && *entry != nullptr; ++entry) {
    const std::string_view text = *entry;
    if (!text.starts_with(kPrefix)) continue;
    const std::string_view name = text.substr(0, text.find('=')).substr(kPrefix.size());
    if (std::ranges::count(names, name) + std::ranges::count(kOfModules, name) != 0) continue;
    const std::string_view variable = text.substr(0, text.find('='));
    if (variable == kInvocationVariable || variable == kLaunchVariable ||
        variable == kExcludeVariable)
      continue;
    const std::optional<std::string> nearest = Nearest(name, names);
    mistakes.push_back(fmt::format("{}{} is not a setting, and is ignored. {}", kPrefix, name,
                                   nearest ? fmt::format("Did you mean {}{}?", kPrefix, *nearest)
                                           : "`prof run --help` lists them."));
  }
}

}  // namespace

std::string SettingMistakes() {
  std::vector<std::string> mistakes;
  AddBadValues(mistakes);
  AddUnknownNames(mistakes);
  return fmt::format("{}", fmt::join(mistakes, " "));
}

}  // namespace libprof
