// The one table of settings. The library reads them from its environment; `prof run` makes its
// options, its help and the reference page from the same rows.
#pragma once

#include <array>
#include <cstdlib>
#include <string>
#include <string_view>
#include <vector>

namespace libprof {

struct Setting {
  const char* variable;
  std::string_view option;
  std::string_view value_name;
  std::string_view choices;  // Separated by '|'. Empty: any text.
  std::string_view fallback;
  std::string_view help;

  // The variable's value, unchecked, or the fallback where it is unset or empty.
  std::string Read() const {
    const char* value = std::getenv(variable);
    return std::string(value != nullptr && *value != '\0' ? value : fallback);
  }

  std::vector<std::string> Choices() const {
    std::vector<std::string> words;
    for (std::string_view rest = choices; !rest.empty();) {
      const std::string& word = words.emplace_back(rest.substr(0, rest.find('|')));
      rest.remove_prefix(std::min(rest.size(), word.size() + 1));
    }
    return words;
  }
};

inline constexpr Setting kDirSetting{
    "LIBPROF_DIR", "--dir", "DIR", "", "libprof-out", "The log directory, which holds every run"};

inline constexpr Setting kLogSetting{
    "LIBPROF_LOG",
    "--log",
    "LEVEL",
    "off|warn|info|debug",
    "info",
    "What the library prints to standard error; info is one line a job, and warnings"};

inline constexpr Setting kClockSetting{
    "LIBPROF_CLOCK",
    "--clock",
    "CLOCK",
    "auto|system",
    "auto",
    "auto reads the cycle counter where the kernel trusts it; system always reads CLOCK_MONOTONIC"};

inline constexpr std::array kSettings{&kDirSetting, &kLogSetting, &kClockSetting};

}  // namespace libprof
