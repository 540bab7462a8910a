// `prof compare`.

#include <fmt/format.h>

#include "merge/base/error.h"
#include "merge/base/file.h"
#include "merge/base/formatter.h"
#include "merge/cli/archive.h"
#include "merge/cli/commands.h"
#include "merge/cli/console.h"
#include "merge/cli/history_commands.h"
#include "merge/read/locate.h"

namespace libprof {
namespace {

namespace fs = std::filesystem;

void Present(const Document& document, const std::string& html, const std::string& json,
             bool markdown) {
  if (!html.empty()) WriteFile(html, document.Html(), "Name another file with --html.");
  if (!json.empty()) return PrintResult(json);
  PrintResult(markdown ? document.Markdown() : document.Text());
}

// A check must not pass by looking at another run than the user's last.
void RequireMeant(const CompareOptions& options, const ComparedGroup& own, Archive& archive) {
  const Record& last = own.runs.back();
  std::error_code ignored;
  if (!options.runs.empty() &&
      (own.label == last.id || fs::equivalent(own.label, last.folder, ignored)))
    return;
  Warnings told;
  const bool is_place =
      !options.runs.empty() && fs::is_directory(own.label) && !RunFolders(own.label).empty();
  for (const Record& other : is_place ? ReadStore({own.label}, told) : archive.Listed()) {
    if (other.state == Record::kUnreadable && other.start_unix_s > last.start_unix_s)
      throw Error(
          fmt::format("run {} is newer than {}, and cannot be read.\nRemove it, or name the run to "
                      "check by its id.",
                      ShellWord(other.id), ShellWord(own.label)));
    if (options.where.empty() && !last.invocation.empty() && other.invocation == last.invocation &&
        !AreAlike(last, other) && other.name == last.name)
      throw Error(
          fmt::format("the launch of {} ran different jobs.\nCheck each with --where, as in "
                      "--where program={}.",
                      ShellWord(own.label), ShellWord(last.Program())));
  }
}

std::vector<ComparedGroup> ChooseGroups(const CompareOptions& options, Archive& archive) {
  const bool checks = options.threshold.has_value();
  const bool against_baseline = options.runs.size() < 2;
  std::vector<ComparedGroup> compared_groups;
  if (against_baseline) compared_groups.push_back({"baseline", archive.Baseline()});
  if (options.runs.empty()) {
    Group newest = archive.Newest(options.where);
    compared_groups.push_back(
        {newest.back().name.empty() ? newest.back().id : newest.back().name, std::move(newest)});
  }
  // Earlier launches under the same name may be of the program before its change.
  for (const std::string& word : options.runs)
    compared_groups.push_back(
        {word, archive.Choose(word, options.where,
                              compared_groups.empty() || !(checks || against_baseline))});
  Group all;
  for (ComparedGroup& own : compared_groups) {
    archive.DropFailedAttempts(own.label, checks, own.runs);
    all.insert(all.end(), own.runs.begin(), own.runs.end());
  }
  archive.WarnOfNotes(all, options.metric);

  const Group& first = compared_groups[0].runs;
  for (const ComparedGroup& own : std::span(compared_groups).subspan(1)) {
    const Record& last = own.runs.back();
    if ((checks || against_baseline) && std::ranges::any_of(first, [&](const Record& run) {
          return fs::equivalent(run.folder, last.folder);
        }))
      throw Error(fmt::format("{} is the baseline itself.\nProfile the changed program first.",
                              ShellWord(own.label)));
    if (checks) RequireMeant(options, own, archive);
    if (against_baseline && std::tie(last.tags, last.ranks, last.command) !=
                                std::tie(first[0].tags, first[0].ranks, first[0].command))
      archive.warnings().push_back(ShellWord(own.label) +
                                   " differs from the baseline in its tags, ranks or command.");
  }
  return compared_groups;
}

// A check must go on working when a run outgrows its trace, and time in MPI holds both of the parts
// that are then not known.
Metric KnownMetric(const Metric& asked, const std::vector<ComparedGroup>& compared_groups,
                   Warnings& warnings) {
  if (asked.name != "waiting" && asked.name != "transfer") return asked;
  std::string why;
  for (const ComparedGroup& own : compared_groups) {
    const std::optional<Estimate> in_mpi = EstimateOf(own.runs, kInMpi.key);
    if (!in_mpi || in_mpi->max <= 0) return asked;
    if (why.empty()) why = WhyUnknown(own.runs, asked.name);
  }
  if (why.empty()) return asked;
  warnings.push_back(
      fmt::format("the {} is not known for {}.\nAll time in MPI is compared instead.",
                  asked.Title(), Printable(why)));
  return {.name = std::string(kInMpi.key)};
}

int CheckRegressions(const CompareOptions& options, const Metric& metric,
                     const std::vector<ComparedGroup>& compared_groups) {
  int status = 0;
  const double threshold = options.threshold.value_or(0);
  for (const ComparedGroup& own : compared_groups) {
    if (!options.threshold || own.change.Difference() <= threshold * own.change.before.mean)
      continue;
    const bool fails = own.change.IsRegression(threshold);
    PrintMessage(fmt::format(
        "the {} of {} is more than {:g}% above that of {}{}", Printable(metric.Title()),
        ShellWord(own.label), 100 * threshold, ShellWord(compared_groups[0].label),
        fails ? ": the check failed." : ", but within the noise.\nMore repeats would tell."));
    if (fails) status = kExitFound;
  }
  return status;
}

}  // namespace

int CompareCommand(const CompareOptions& options) {
  std::vector<std::string> places = options.places;
  std::vector<std::string> words = options.runs;
  if (options.trend) {
    const auto is_place = [](const std::string& word) { return fs::is_directory(word); };
    std::ranges::copy_if(words, std::back_inserter(places), is_place);
    std::erase_if(words, is_place);
  } else if (places.empty() && words.size() == 1 && fs::is_directory(words[0])) {
    places = {LogDirectoryOf(words[0])};
  }
  Archive archive(places);
  if (options.trend) {
    const Metric& metric = options.metric;
    const std::vector<Trend> trends =
        FindTrends(metric, archive.Usable(archive.Named(words, options.where), metric));
    Present(ShowTrends(metric, trends), options.html,
            options.json ? JsonTrends(metric, trends, archive.warnings()) : "", options.markdown);
    return 0;
  }
  std::vector<ComparedGroup> compared_groups = ChooseGroups(options, archive);
  const Metric metric = KnownMetric(options.metric, compared_groups, archive.warnings());
  Compare(metric, compared_groups);
  Present(ShowComparison(metric, compared_groups), options.html,
          options.json
              ? JsonComparison(metric, compared_groups, options.threshold, archive.warnings())
              : "",
          options.markdown);
  return CheckRegressions(options, metric, compared_groups);
}

}  // namespace libprof
