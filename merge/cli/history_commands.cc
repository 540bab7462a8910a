#include "merge/cli/history_commands.h"

#include <fmt/format.h>

#include "merge/base/error.h"
#include "merge/base/file.h"
#include "merge/base/words.h"
#include "merge/cli/commands.h"
#include "merge/cli/console.h"
#include "merge/history/jhp_csv.h"
#include "merge/read/locate.h"
#include "merge/write/history/views.h"
#include "proto/format.h"
#include "proto/settings.h"

namespace libprof {
namespace {

namespace fs = std::filesystem;

bool IsRun(const fs::path& folder) {
  return fs::exists(folder / kSummaryFile) || !TraceFiles(folder).empty();
}

// Reads runs, and tells what was amiss when it goes: also before an error, which that may explain.
class Archive {
 public:
  explicit Archive(const std::vector<std::string>& places) : places_(places.begin(), places.end()) {
    if (places_.empty()) places_ = {kDirSetting.Read()};
  }
  Archive(const Archive&) = delete;
  Archive& operator=(const Archive&) = delete;
  ~Archive() { PrintWarnings(warnings_); }

  Warnings& warnings() { return warnings_; }

  // The runs that a word of the command line means, as repeats of one measurement.
  Group Choose(const std::string& word, const std::vector<std::string>& where,
               const Group& but = {}) {
    const bool is_place = fs::is_directory(word) && (!RunFolders(word).empty() || IsRun(word));
    if (!is_place && word == "baseline" && Matching(Listed(), word).empty()) return Baseline();
    const std::vector<Record> found =
        Narrowed(is_place ? ReadStore({word}, warnings_) : Matching(Listed(), word), where);
    if (found.empty()) {
      throw Error(
          fmt::format("{} names no run{}.\nGive a run's folder, id or name, or KEY=VALUE; `prof "
                      "runs` lists them.",
                      ShellWord(word), where.empty() ? "" : " that meets --where"));
    }
    if (is_place) return Summarised(NewestLaunch(found));
    Group group;
    std::ranges::copy_if(found, std::back_inserter(group), [&](const Record& record) {
      return &record == &found.back() || (AreAlike(record, found.back()) && !Holds(but, record));
    });
    if (std::ranges::any_of(
            found, [&](const Record& record) { return !AreAlike(record, found.back()); })) {
      warnings_.push_back(fmt::format(
          "{} is taken for its newest {}. Its others differ in tags, command, ranks or commit.",
          ShellWord(word), Count(group.size(), "run")));
    }
    return Summarised(std::move(group));
  }

  Group Newest(const std::vector<std::string>& where) {
    const std::vector<Record> found = Narrowed(Listed(), where);
    if (found.empty())
      throw Error("no run meets --where.\n`prof runs --tags` lists the tags and their values.");
    return Summarised(NewestLaunch(found));
  }

  // Of the first directory that has one.
  Group Baseline() {
    for (const fs::path& place : places_) {
      const std::vector<Record>& records = Listed();
      Group group;
      for (const std::string& id : BaselineIds(LogDirectoryOf(place))) {
        const auto run = std::ranges::find(records, id, &Record::id);
        if (run == records.end()) {
          throw Error(fmt::format(
              "the baseline's run {} is not in {}.\nMark another with `prof runs --baseline RUN`.",
              ShellWord(id), Show(place)));
        }
        group.push_back(*run);
      }
      if (!group.empty()) return Summarised(std::move(group));
    }
    throw Error(fmt::format(
        "{} has no baseline.\nMark one with `prof runs --baseline RUN`, or name two runs.",
        Show(places_[0])));
  }

  static bool Holds(const Group& group, const Record& record) {
    return std::ranges::any_of(
        group, [&](const Record& own) { return fs::equivalent(own.folder, record.folder); });
  }

  // Those that finished and have the metric. It says how many did not.
  std::vector<Record> Usable(std::vector<Record> records, const Metric& metric) {
    if (records.empty())
      throw Error("no run was found.\n`prof runs` lists them, and `prof runs --tags` their tags.");
    const size_t unfinished = std::erase_if(
        records, [](const Record& record) { return record.state != Record::kFinished; });
    if (records.empty())
      throw Error("none of the runs has finished.\n`prof runs` has their states.");
    if (unfinished != 0)
      warnings_.push_back(
          fmt::format("left out {} that did not finish.", Count(unfinished, "run")));
    const std::string why = metric.WhyLacking(records.back());
    const size_t lacking =
        std::erase_if(records, [&](const Record& record) { return !metric.Of(record); });
    if (records.empty()) throw Error(why);
    if (lacking != 0)
      warnings_.push_back(
          fmt::format("left out {} with no {}.", Count(lacking, "run"), Printable(metric.Title())));
    TellNotes(records, metric);
    return records;
  }

  void TellNotes(const std::vector<Record>& records, const Metric& metric) {
    std::map<std::string, std::vector<std::string>> ids;
    std::set<uint64_t> steps;
    for (const Record& record : records) {
      const Timed* timed = metric.TimedIn(record);
      if (timed != nullptr && timed->kind == Timed::kStep) steps.insert(timed->all.count);
      for (const std::string& note : record.notes) ids[note].push_back(record.id);
    }
    if (steps.size() > 1) {
      warnings_.push_back(
          fmt::format("from {} to {} were found in these runs, so a step may not be the same in "
                      "all.\nAn NVTX range would be.",
                      *steps.begin(), Count(*steps.rbegin(), "step")));
    }
    for (const auto& [note, own] : ids) {
      warnings_.push_back(fmt::format(
          "run {}{}: {}.", ShellWord(own[0]),
          own.size() > 1 ? fmt::format(" and {} more", own.size() - 1) : "", Printable(note)));
    }
  }

  const std::vector<Record>& Listed() {
    if (!listed_) listed_ = ReadStore(places_, warnings_);
    return *listed_;
  }

  std::vector<Record> Summarised(std::vector<Record> records) {
    std::optional<ProgressBar> bar;
    double done = 0;
    for (Record& record : records) {
      if (record.state == Record::kUnread && !bar) bar.emplace("summarising");
      const auto update = [&](double part) {
        bar->Update((done + part) / static_cast<double>(records.size()));
      };
      Summarise(record, update, warnings_);
      ++done;
    }
    return records;
  }

 private:
  // Some keys are known only from a summary.
  std::vector<Record> Narrowed(std::vector<Record> records, const std::vector<std::string>& where) {
    return where.empty() ? std::move(records) : Filtered(Summarised(std::move(records)), where);
  }

  std::vector<fs::path> places_;
  std::optional<std::vector<Record>> listed_;
  Warnings warnings_;
};

// All that each word matches.
std::vector<Record> Named(const std::vector<Record>& records,
                          const std::vector<std::string>& words) {
  std::set<fs::path> folders;
  for (const std::string& word : words) {
    std::vector<Record> found = Matching(records, word);
    if (found.empty() && fs::is_directory(word))
      found = Matching(records, fs::canonical(word).filename());
    if (found.empty())
      throw Error(fmt::format("{} names no run.\n`prof runs` lists them.", ShellWord(word)));
    for (const Record& record : found) folders.insert(record.folder);
  }
  std::vector<Record> named = records;
  if (!words.empty())
    std::erase_if(named, [&](const Record& record) { return !folders.contains(record.folder); });
  return named;
}

// Drops the earlier attempts that did not finish. The newest is what the user means.
void DropFailedAttempts(const std::string& label, bool must_finish, Group& group,
                        Warnings& warnings) {
  if (group.back().state != Record::kFinished) {
    const std::string text =
        fmt::format("run {} is {}, so its figures are not those of a whole run.",
                    ShellWord(group.back().id), group.back().state);
    if (must_finish) throw Error(text + "\nRun it again, or name another.");
    warnings.push_back(text);
    group = {group.back()};
  } else if (const size_t failed = std::erase_if(
                 group, [](const Record& run) { return run.state != Record::kFinished; })) {
    warnings.push_back(fmt::format("left out {} of {} that did not finish.", Count(failed, "run"),
                                   ShellWord(label)));
  }
}

void Present(const Document& document, const std::string& html, const std::string& json,
             bool markdown = false) {
  if (!html.empty()) WriteFile(html, document.Html(), "Name another file with --html.");
  if (!json.empty()) return PrintResult(json);
  PrintResult(markdown ? document.Markdown() : document.Text());
}

std::vector<Contender> ChooseContenders(const CompareOptions& options, Archive& archive) {
  std::vector<Contender> contenders;
  if (options.runs.size() < 2) contenders.push_back({"baseline", archive.Baseline()});
  if (options.runs.empty()) {
    Group newest = archive.Newest(options.where);
    contenders.push_back(
        {newest.back().name.empty() ? newest.back().id : newest.back().name, std::move(newest)});
  }
  for (const std::string& word : options.runs) {
    Group runs =
        archive.Choose(word, options.where, contenders.empty() ? Group() : contenders[0].runs);
    contenders.push_back({word, std::move(runs)});
  }
  Group all;
  for (Contender& own : contenders) {
    DropFailedAttempts(own.label, options.threshold.has_value(), own.runs, archive.warnings());
    all.insert(all.end(), own.runs.begin(), own.runs.end());
  }
  archive.TellNotes(all, options.metric);
  if (options.runs.size() < 2 && Archive::Holds(contenders[0].runs, contenders[1].runs.back()))
    throw Error(fmt::format("{} is the baseline itself.\nProfile the changed program first.",
                            ShellWord(contenders[1].label)));
  return contenders;
}

int CheckRegressions(const CompareOptions& options, const std::vector<Contender>& contenders) {
  int status = 0;
  const double threshold = options.threshold.value_or(0);
  for (const Contender& own : contenders) {
    if (!options.threshold || own.change.Difference() <= threshold * own.change.before.mean)
      continue;
    const bool fails = own.change.IsRegression(threshold);
    PrintMessage(fmt::format(
        "the {} of {} is more than {:g}% above that of {}{}", Printable(options.metric.Title()),
        ShellWord(own.label), 100 * threshold, ShellWord(contenders[0].label),
        fails ? ": the check failed." : ", but within the noise.\nMore repeats would tell."));
    if (fails) status = kExitFound;
  }
  return status;
}

void WriteExport(const std::string& path, const std::string& text, std::string_view remedy) {
  if (path == "-") return PrintResult(text);
  WriteFile(path, text, remedy);
}

// Throws an Error if an output would replace an input.
void ProtectInputs(const ScalingOptions& options) {
  for (const std::string& output : {options.plot, options.html, options.csv, options.jhp_csv}) {
    for (const std::string& input : options.places) {
      if (std::error_code ignored;
          fs::is_regular_file(input) && fs::equivalent(input, output, ignored))
        throw Error(fmt::format("{} is an input too.\nWrite to another file.", Show(output)));
    }
  }
}

}  // namespace

int RunsCommand(const RunsOptions& options) {
  Archive archive(options.places);
  if (!options.baseline.empty()) {
    Group runs = archive.Choose(options.baseline, options.where);
    DropFailedAttempts(options.baseline, /*must_finish=*/true, runs, archive.warnings());
    MarkBaseline(runs);
    for (Record& run : runs) run.is_baseline = true;
    Present(ShowRuns(runs), "", options.json ? JsonRuns(runs, archive.warnings()) : "");
    return 0;
  }
  std::vector<Record> records =
      Filtered(archive.Summarised(Named(archive.Listed(), options.runs)), options.where);
  if (options.relabelling.name || !options.relabelling.tags.empty()) {
    if (records.empty())
      throw Error(
          "no run meets --where, so none was changed.\n`prof runs --tags` lists the values.");
    for (Record& record : records) Relabel(record, options.relabelling);
  }
  if (!options.calibrax.empty()) {
    const auto files = CalibraxStore(archive.Usable(std::move(records), {}));
    for (const auto& [path, text] : files)
      WriteFile(options.calibrax / path, text, "Name another folder with --calibrax.");
    PrintResult(
        fmt::format("wrote {} in {}\n", Count(files.size(), "file"), Show(options.calibrax)));
  } else if (options.json) {
    PrintResult(JsonRuns(records, archive.warnings()));
  } else if (options.tags) {
    PrintResult(ShowTags(records).Text());
  } else {
    PrintResult((options.timings ? ShowTimings(records) : ShowRuns(records)).Text());
  }
  return 0;
}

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
  const Metric& metric = options.metric;
  if (options.trend) {
    const std::vector<Trend> trends = FindTrends(
        metric,
        archive.Usable(Filtered(archive.Summarised(Named(archive.Listed(), words)), options.where),
                       metric));
    Present(ShowTrends(metric, trends), options.html,
            options.json ? JsonTrends(metric, trends, archive.warnings()) : "", options.markdown);
    return 0;
  }
  std::vector<Contender> contenders = ChooseContenders(options, archive);
  Compare(metric, contenders);
  Present(
      ShowComparison(metric, contenders), options.html,
      options.json ? JsonComparison(metric, contenders, options.threshold, archive.warnings()) : "",
      options.markdown);
  return CheckRegressions(options, contenders);
}

int ScalingCommand(const ScalingOptions& options) {
  ProtectInputs(options);
  std::vector<std::string> folders = options.places;
  std::erase_if(folders, [](const std::string& place) { return fs::is_regular_file(place); });
  Archive archive(folders);
  std::vector<Record> records;
  if (!folders.empty() || options.places.empty()) records = archive.Summarised(archive.Listed());
  for (const std::string& place : options.places) {
    if (fs::is_regular_file(place))
      std::ranges::move(ReadJhpCsv(place, archive.warnings()), std::back_inserter(records));
  }

  ScalingStudy study = options.study;
  Plotted plotted = Plotted::kValue;
  if (study.metric.name == "speedup" || study.metric.name == "efficiency") {
    plotted = study.metric.name == "speedup" ? Plotted::kSpeedup : Plotted::kEfficiency;
    study.metric.name = "time";
  }
  records = archive.Usable(Filtered(std::move(records), options.where), study.metric);
  const std::vector<Curve> curves = FindCurves(study, records, archive.warnings());
  if (!options.plot.empty())
    WriteFile(options.plot, PlotScaling(study, curves, plotted), "Name another file with --plot.");
  if (!options.csv.empty())
    WriteExport(options.csv, CsvScaling(study, curves), "Name another file with --csv.");
  if (!options.jhp_csv.empty())
    WriteExport(options.jhp_csv, JhpCsv(study, records), "Name another file with --jhp-csv.");
  const Document document = ShowScaling(study, curves, plotted);
  if (!options.html.empty())
    WriteFile(options.html, document.Html(), "Name another file with --html.");
  if (options.csv != "-" && options.jhp_csv != "-")
    PrintResult(options.json ? JsonScaling(study, curves, archive.warnings()) : document.Text());
  return 0;
}

void KeepSummaries(const std::vector<fs::path>& run_folders) {
  constexpr uint64_t kMaxBytes = uint64_t{16} << 20;  // A few seconds' reading.
  // What is amiss is for the commands that read the run to tell.
  Warnings unsaid;
  for (const fs::path& folder : run_folders) {
    if (TraceBytes(folder) > kMaxBytes) continue;
    for (Record& record : ReadStore({folder}, unsaid)) Summarise(record, {}, unsaid);
  }
}

}  // namespace libprof
