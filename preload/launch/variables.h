// The variables that must get through a launcher to the ranks.
#pragma once

#include <algorithm>
#include <string>
#include <string_view>
#include <vector>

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
  std::string value;  // The launcher's own.
  std::string entry;  // If it is a list of paths: the one that is ours.
  // Whether we set it, where the launcher would have had none. A list then has only our entry.
  bool is_ours = false;

  // What to pass where the user gave the ranks a value. The library goes first, where it sees calls
  // before any other PMPI tool does. Its folder goes last, where it hides no other library.
  std::string Extended(const std::string& given) const {
    if (entry.empty()) return given;
    if (name != "LD_PRELOAD") {
      if (Has(Split(given, ":"), entry)) return given;
      return given.empty() ? entry : given + ":" + entry;
    }
    std::string list = entry;
    for (const std::string& other : Split(given, ": ")) list += other != entry ? ":" + other : "";
    return list;
  }
};

using Variables = std::vector<Variable>;

// For a launch that is left as it is. `remedy` is a sentence.
void WarnOfUnforwarded(std::string_view doubt, std::string_view remedy);

}  // namespace libprof::launch
