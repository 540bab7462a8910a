// What the parts of the text report share. Each section comes after an empty line.
#pragma once

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <string>

#include "merge/analyse/summary.h"
#include "merge/base/formatter.h"
#include "merge/report/text_table.h"

namespace libprof {

inline constexpr size_t kMaxRows = 10;

inline size_t LinesIn(std::string_view text) {
  return static_cast<size_t>(std::ranges::count(text, '\n'));
}

// A table of the first entries, or nothing if there are none.
template <typename Entry, typename Cells>
std::string Section(std::string_view title, TextTable table, const std::vector<Entry>& entries,
                    Cells cells, size_t most = kMaxRows) {
  if (entries.empty()) return "";
  const size_t shown = std::min(entries.size(), most);
  for (size_t at = 0; at < shown; ++at) table.AddRow(cells(entries[at]));
  const size_t more = entries.size() - shown;
  return fmt::format("\n{}\n{}{}", title, table.Render(),
                     more != 0 ? fmt::format("  and {} more (--json has all)\n", Count(more)) : "");
}

// On NVTX, the GPUs and NCCL.
std::string ActivitySections(const Run& run, const ActivitySummary& summary);

// As many as fit in that many lines, and at least one.
std::string FindingsSection(const Run& run, const Summary& summary, size_t most_lines);
// On waiting, the critical path, efficiency, steps and samples.
std::string AnalysisSections(const Run& run, const Summary& summary);
// On the threads, the sampled functions, OpenMP and files.
std::string ThreadSections(const Run& run, const Analysis& analysis);
// On sites, message sizes, I/O and one-sided traffic.
std::string TableSections(const Run& run, const Analysis& analysis);

}  // namespace libprof
