// What the parts of the JSON report share.
#pragma once

#include <nlohmann/json.hpp>

#include "merge/analyse/activity_summary.h"

namespace libprof {

using Json = nlohmann::ordered_json;

inline double Seconds(int64_t ns) { return static_cast<double>(ns) / 1e9; }

inline std::string Dump(const Json& json, bool on_one_line = false) {
  return json.dump(on_one_line ? -1 : 2, ' ', /*ensure_ascii=*/true,
                   Json::error_handler_t::replace) +
         "\n";
}

// The keys regions, marks, gpu and nccl.
void AddActivities(const Run& run, const ActivitySummary& summary, Json& report);

}  // namespace libprof
