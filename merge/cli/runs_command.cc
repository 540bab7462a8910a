// `prof runs`.

#include <fmt/format.h>

#include "merge/base/error.h"
#include "merge/base/file.h"
#include "merge/base/formatter.h"
#include "merge/cli/archive.h"
#include "merge/cli/commands.h"
#include "merge/cli/console.h"
#include "merge/cli/history_commands.h"
#include "merge/history/views/prune_view.h"

namespace libprof {
namespace {

namespace fs = std::filesystem;

void WriteCalibrax(const std::vector<Record>& records, const fs::path& folder) {
  constexpr std::string_view kRemedy = "Name another folder with --calibrax.";
  const std::map<fs::path, std::string> files = CalibraxStore(records);
  for (const auto& [path, text] : files) {
    if (fs::exists(folder / path) &&
        ReadFile(folder / path, uint64_t{1} << 30).find("libprof") == std::string::npos)
      throw Error(
          fmt::format("{} is there, and prof did not write it.\n{}", Show(folder / path), kRemedy));
  }
  for (const auto& [path, text] : files) WriteFile(folder / path, text, kRemedy);
  PrintResult(fmt::format("wrote {} in {}\n", Count(files.size(), "file"), Show(folder)));
}

std::vector<Record> ChooseBaseline(const RunsOptions& options, Archive& archive) {
  Group runs = archive.Choose(options.baseline, options.where, /*pool=*/true);
  archive.DropFailedAttempts(options.baseline, /*must_finish=*/true, runs);
  MarkBaseline(runs);
  for (Record& run : runs) run.is_baseline = true;
  return runs;
}

int PruneRuns(const RunsOptions& options) {
  CommandReadOptions().uses_cache = false;  // It would take the room that is to be freed.
  Archive archive(options.places, Copies::kEach);
  // Narrowing needs every run's summary, and pruning only those of the runs that it takes.
  const bool is_narrowed = !options.runs.empty() || !options.where.empty();
  const PruneResult result =
      Prune(is_narrowed ? archive.Named(options.runs, options.where) : archive.Listed(),
            options.pruning, CommandReadOptions(), archive.warnings());
  PrintResult(options.json ? JsonPruning(options.pruning, result, archive.warnings())
                           : ShowPruning(options.pruning, result).Text());
  return result.failed ? kExitFailed : 0;
}

}  // namespace

int RunsCommand(const RunsOptions& options) {
  if (options.prune) return PruneRuns(options);
  Archive archive(options.places);
  std::vector<Record> records = options.baseline.empty()
                                    ? archive.Named(options.runs, options.where)
                                    : ChooseBaseline(options, archive);
  if (options.relabelling.name || !options.relabelling.tags.empty()) {
    if (records.empty())
      throw Error(
          "no run meets --where, so none was changed.\n`prof runs --tags` lists the values.");
    for (Record& record : records) Relabel(record, options.relabelling);
  }
  if (!options.calibrax.empty()) {
    WriteCalibrax(archive.Usable(std::move(records), {}), options.calibrax);
  } else if (options.json) {
    PrintResult(JsonRuns(records, archive.warnings()));
  } else if (options.tags) {
    PrintResult(ShowTags(records).Text());
  } else {
    PrintResult((options.timings ? ShowTimings(records) : ShowRuns(records)).Text());
  }
  return 0;
}

}  // namespace libprof
