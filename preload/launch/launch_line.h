// A launcher's command line, and the variables that must get through it to the ranks.
#pragma once

#include <unistd.h>

#include <algorithm>
#include <array>
#include <cstdlib>
#include <filesystem>
#include <string>
#include <string_view>
#include <vector>

#include "collector/host.h"

namespace libprof::launch {

using Words = std::vector<std::string>;

// Without empty parts.
inline Words Split(std::string_view text, std::string_view separators) {
  Words parts;
  while (!text.empty()) {
    const size_t length = std::min(text.find_first_of(separators), text.size());
    if (length != 0) parts.emplace_back(text.substr(0, length));
    text.remove_prefix(std::min(length + 1, text.size()));
  }
  return parts;
}

inline bool Has(const Words& words, std::string_view word) {
  return std::ranges::find(words, word) != words.end();
}

struct Variable {
  std::string name;
  std::string entry;  // If it is a list of paths: the one that is ours.

  // What to pass where the user gave the ranks `value`.
  std::string Extended(const std::string& value) const {
    if (entry.empty() || (":" + value + ":").find(":" + entry + ":") != std::string::npos) {
      return value;
    }
    return value.empty() ? entry : value + ":" + entry;
  }

  // Whether `item` is NAME or NAME=VALUE for this variable. A value is extended.
  bool Claim(std::string& item) const {
    if (!item.starts_with(name + "=")) return item == name;
    item = name + "=" + Extended(item.substr(name.size() + 1));
    return true;
  }
};

using Variables = std::vector<Variable>;

// A list such as A,B=1 with all of `variables` in it.
inline std::string ExtendedList(std::string_view list, char separator, const Variables& variables) {
  Words items = Split(list, {&separator, 1});
  for (const Variable& variable : variables) {
    bool listed = false;
    for (std::string& item : items) listed = variable.Claim(item) || listed;
    if (!listed) items.push_back(variable.name);
  }
  std::string joined;
  for (const std::string& item : items) {
    if (!joined.empty()) joined += separator;
    joined += item;
  }
  return joined;
}

// An option's name without its dashes, of which launchers take one or two. Empty for other words.
inline std::string_view OptionName(std::string_view word) {
  if (!word.starts_with('-')) return "";
  return word.substr(word.starts_with("--") ? 2 : 1);
}

inline bool IsProgram(const std::string& word) {
  const auto runs = [](const std::string& path) {
    std::error_code error;
    return access(path.c_str(), X_OK) == 0 && std::filesystem::is_regular_file(path, error);
  };
  if (runs(word)) return true;
  return word.find('/') == std::string::npos &&
         std::ranges::any_of(Split(Environment("PATH"), ":"),
                             [&](const std::string& folder) { return runs(folder + "/" + word); });
}

// How many words follow an option, where that matters because they may look like a program or like
// an option. 0 for all others.
inline size_t KnownValues(const Words& words, size_t at) {
  constexpr auto kOne = std::to_array<std::string_view>(
      {"x", "n", "np", "H", "host", "hosts", "hostfile", "machinefile", "f", "launcher",
       "launcher-exec", "bootstrap", "bootstrap-exec", "J", "job-name", "partition", "export"});
  const std::string_view name = OptionName(words[at]);
  if (name.ends_with("mca")) return 2;
  if (name == "genv" || name == "env") {
    return at + 1 < words.size() && words[at + 1].find('=') != std::string::npos ? 1 : 2;
  }
  return static_cast<size_t>(std::ranges::count(kOne, name));
}

// One program's share of the line, up to a ':'.
struct Section {
  size_t begin = 0;
  std::vector<size_t> options;  // The launcher's own. What follows the program is the program's.
};

// No table of every launcher's options would stay right. So the program is taken to be the first
// word that can be run, or that cannot be an option's value.
inline std::vector<Section> Sections(const Words& words) {
  std::vector<Section> sections;
  for (size_t at = 1; at < words.size(); ++at) {
    Section& section = sections.emplace_back(Section{.begin = at});
    for (bool may_be_value = false; at < words.size() && words[at] != ":"; ++at) {
      if (!OptionName(words[at]).empty()) {
        const size_t values = KnownValues(words, at);
        if (at + values < words.size()) section.options.push_back(at);
        may_be_value = values == 0 && words[at].find('=') == std::string::npos;
        at += values;
      } else if (may_be_value && words[at] != "--" && !IsProgram(words[at])) {
        may_be_value = false;
      } else {
        break;
      }
    }
    while (at < words.size() && words[at] != ":") ++at;
  }
  return sections;
}

inline std::vector<size_t> Options(const Words& words) {
  std::vector<size_t> options;
  for (const Section& section : Sections(words)) {
    options.insert(options.end(), section.options.begin(), section.options.end());
  }
  return options;
}

// The word after each use of an option.
inline Words Values(const Words& words, std::string_view option) {
  Words values;
  for (const size_t at : Options(words)) {
    if (OptionName(words[at]) == option && at + 1 < words.size()) values.push_back(words[at + 1]);
  }
  return values;
}

inline void Insert(Words& words, size_t at, const Words& added) {
  words.insert(words.begin() + static_cast<ptrdiff_t>(at), added.begin(), added.end());
}

}  // namespace libprof::launch
