// Hydra passes on the whole environment, unless it is told not to.
#pragma once

#include "preload/launch/launch_line.h"

namespace libprof::launch {

inline void ForwardByHydra(Words& words, const Variables& variables) {
  bool restricted = !Environment("HYDRA_ENV").empty() && Environment("HYDRA_ENV") != "all";
  Words global;
  for (const size_t at : Options(words)) {
    const std::string_view name = OptionName(words[at]);
    restricted = restricted || name == "genvnone" || name == "envnone" ||
                 name.starts_with("genvlist") || name.starts_with("envlist");
    if (name != "genv" && name != "env") continue;
    for (const Variable& variable : variables) {
      if (!variable.Claim(words[at + 1])) continue;
      if (words[at + 1] == variable.name) words[at + 2] = variable.Extended(words[at + 2]);
      if (name == "genv") global.push_back(variable.name);
    }
  }
  if (!restricted) return;
  for (const Variable& variable : variables) {
    if (Has(global, variable.name)) continue;
    Insert(words, 1, {"-genv", variable.name + "=" + Environment(variable.name)});
  }
}

}  // namespace libprof::launch
