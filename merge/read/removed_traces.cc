#include "merge/read/removed_traces.h"

#include <fmt/format.h>

#include <algorithm>
#include <nlohmann/json.hpp>

#include "merge/base/error.h"
#include "merge/base/file.h"
#include "merge/read/locate.h"
#include "proto/format.h"

namespace libprof {

bool IsBeingPruned(const std::filesystem::path& run_folder) {
  std::error_code ignored;
  return std::filesystem::exists(run_folder / kPruningFile, ignored);
}

std::optional<uint64_t> StartInSummary(const std::filesystem::path& run_folder) {
  try {
    const auto summary =
        nlohmann::json::parse(ReadFile(run_folder / kSummaryFile, kMaxSummaryBytes));
    const auto start_s = summary.at("start_unix_s").get<double>();
    return static_cast<uint64_t>(std::clamp(start_s, 0.0, 1e10) * 1e9);
  } catch (const Error&) {
    return std::nullopt;
  } catch (const nlohmann::json::exception&) {
    return std::nullopt;
  }
}

void RefuseIfTracesRemoved(const std::filesystem::path& folder) {
  if (!TraceFiles(folder).empty() || !StartInSummary(folder)) return;
  throw Error(
      fmt::format("the traces of run {} were removed, and only its summary is left.\n"
                  "`prof runs --timings`, `prof compare` and `prof scaling` still work on it.\n"
                  "For anything else, name a run that has its traces, or profile the job again.",
                  Show(std::filesystem::canonical(folder).filename())));
}

}  // namespace libprof
