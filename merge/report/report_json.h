// What the parts of the JSON report share.
#pragma once

#include <nlohmann/json.hpp>

#include "merge/analyse/summary.h"
#include "merge/base/formatter.h"

namespace libprof {

using Json = nlohmann::ordered_json;

inline std::string Dump(const Json& json, bool on_one_line = false) {
  return json.dump(on_one_line ? -1 : 2, ' ', /*ensure_ascii=*/true,
                   Json::error_handler_t::replace) +
         "\n";
}

inline constexpr size_t kAllEntries = ~size_t{0};
inline constexpr std::string_view kKernelsOnly = "LIBPROF_CUDA=kernels left CUDA's other calls out";

// Null, with the reason in `reason_key`, where there is no value.
template <typename Value>
void Set(Json& object, const char* key, const std::optional<Value>& value, const char* reason_key,
         std::string_view reason) {
  object[key] = value ? Json(*value) : Json();
  if (!value) object[reason_key] = reason;
}

template <typename Value>
std::optional<Value> If(bool known, const Value& value) {
  return known ? std::optional(value) : std::nullopt;
}

template <typename Entries, typename Describe>
Json List(const Entries& entries, Describe describe, size_t most = kAllEntries) {
  Json list = Json::array();
  for (const auto& entry : entries) {
    if (list.size() == most) break;
    list.push_back(describe(entry));
  }
  return list;
}

// The keys function, file, line and where.
void AddSource(const Source& source, Json& entry);

// The report but for the matrix of messages, with at most that many entries in each list that can
// grow faster than the ranks.
Json ReportDocument(const Run& run, const Summary& summary,
                    const std::vector<std::string>& warnings, size_t most);

// The keys of the Analysis, and its additions to the entries of ranks and calls.
void AddAnalysis(const Run& run, const Analysis& analysis, size_t most, Json& report);

// The keys samples, time_split, openmp and file_io, and what they add to the ranks and the
// efficiency.
void AddThreads(const Run& run, const Analysis& analysis, size_t most, Json& report);

// Its owners are indices into Run::ranks.
Json OverRanks(const Run& run, const Spread& spread);

Json UnfinishedEntry(const UnfinishedWork& work);

// The keys regions, marks, gpu and nccl.
void AddActivities(const Run& run, const ActivitySummary& summary, Json& report);

}  // namespace libprof
