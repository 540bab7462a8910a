// srun passes on the whole environment, unless its --export, or that of the job, says otherwise.
#pragma once

#include <strings.h>

#include "preload/launch/launch_line.h"

namespace libprof::launch {

inline std::string ExtendedExport(const std::string& list, const Variables& variables) {
  const auto is = [&](const char* word) { return strcasecmp(list.c_str(), word) == 0; };
  if (is("ALL")) return list;
  return ExtendedList(is("NONE") || is("NIL") ? "" : list, ',', variables);
}

inline void ForwardBySlurm(Words& words, const Variables& variables) {
  const std::string joined = "--export=";
  for (const size_t at : Options(words)) {
    if (words[at] == "--export") {
      words[at + 1] = ExtendedExport(words[at + 1], variables);
    } else if (words[at].starts_with(joined)) {
      words[at] = joined + ExtendedExport(words[at].substr(joined.size()), variables);
    }
  }
  for (const char* name : {"SLURM_EXPORT_ENV", "SRUN_EXPORT_ENV"}) {
    const std::string list = Environment(name);
    if (!list.empty()) setenv(name, ExtendedExport(list, variables).c_str(), 1);
  }
}

}  // namespace libprof::launch
