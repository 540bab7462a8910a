#include "merge/history/views/prune_view.h"

#include "merge/history/views/figures.h"

namespace libprof {
namespace {

std::vector<Row> RowsOf(const std::vector<PruneResult::Entry>& entries) {
  std::vector<Row> rows;
  rows.reserve(entries.size());
  for (const PruneResult::Entry& run : entries)
    rows.push_back({run.id, run.name, Size(run.bytes), run.reason});
  return rows;
}

Json PruneEntry(const PruneResult::Entry& run) {
  Json entry{
      {"id", run.id}, {"name", run.name}, {"folder", run.folder.string()}, {"bytes", run.bytes}};
  if (!run.reason.empty()) entry["reason"] = run.reason;
  return entry;
}

}  // namespace

Document ShowPruning(const PruneOptions& options, const PruneResult& result) {
  const bool is_pending = options.dry_run && !result.pruned.empty();
  Document document(result.pruned.empty()
                        ? "Nothing to remove from " + Count(result.runs, "run")
                        : fmt::format("{} {} of traces and timelines from {} of {}",
                                      is_pending ? "Would remove" : "Removed",
                                      Size(result.freed_bytes), Count(result.pruned.size()),
                                      Count(result.runs, "run")));
  document.AddTable("<<><", {"Run", "Name", "Size", ""}, RowsOf(result.pruned));
  document.AddTable("<<><", {"Kept", "Name", "Size", "Because"}, RowsOf(result.kept));
  document.AddParagraph(
      is_pending ? fmt::format("{} would be left. Nothing has been removed: add --yes to do so.",
                               Size(result.left_bytes))
                 : fmt::format("{} is left.", Size(result.left_bytes)));
  return document;
}

std::string JsonPruning(const PruneOptions& options, const PruneResult& result,
                        const Warnings& warnings) {
  Json document{{"schema", kHistorySchema},
                {"dry_run", options.dry_run},
                {"pruned", List(result.pruned, PruneEntry)},
                {"kept", List(result.kept, PruneEntry)},
                {"freed_bytes", result.freed_bytes},
                {"left_bytes", result.left_bytes}};
  if (options.max_bytes) document["fits"] = result.left_bytes <= *options.max_bytes;
  document["warnings"] = warnings;
  return Dump(document);
}

}  // namespace libprof
