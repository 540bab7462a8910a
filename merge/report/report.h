// The forms of `prof report`.
#pragma once

#include <string>

#include "merge/analyse/memory/memory.h"
#include "merge/analyse/summary.h"

namespace libprof {

// One screen, unless it is to have all the tables. Of `memory` it needs what AnalyseReadings gives.
std::string TextReport(const Run& run, const Summary& summary, bool with_tables,
                       const Memory& memory = {});
std::string JsonReport(const Run& run, const Summary& summary,
                       const std::vector<std::string>& warnings);
// One page that needs nothing else. The summary should have been made with its chart.
std::string HtmlReport(const Run& run, const Summary& summary, const Memory& memory,
                       const std::vector<std::string>& warnings, bool with_source);

}  // namespace libprof
