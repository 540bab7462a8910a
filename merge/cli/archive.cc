#include "merge/cli/archive.h"

#include <fmt/format.h>

#include <set>

#include "merge/base/error.h"
#include "merge/base/formatter.h"
#include "merge/cli/commands.h"
#include "merge/cli/console.h"
#include "merge/history/store.h"
#include "merge/read/locate.h"
#include "proto/format.h"
#include "proto/settings.h"

namespace libprof {
namespace {

namespace fs = std::filesystem;

bool IsRun(const fs::path& folder) {
  return fs::exists(folder / kSummaryFile) || !TraceFiles(folder).empty();
}

}  // namespace

Archive::Archive(const std::vector<std::string>& places, Copies copies)
    : places_(places.begin(), places.end()), copies_(copies) {
  if (places_.empty()) places_ = {kDirSetting.Read()};
}

Archive::~Archive() { PrintWarnings(warnings_); }

std::vector<Record> Archive::Named(const std::vector<std::string>& words,
                                   const std::vector<std::string>& where) {
  const std::vector<Record>& records = Listed();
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
  return Filtered(Summarised(std::move(named)), where);
}

Group Archive::Choose(const std::string& word, const std::vector<std::string>& where, bool pool) {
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
  Group group = NewestLaunch(found);
  if (is_place) return Summarised(std::move(group));
  if (pool && group.size() == 1) {
    group.clear();
    std::ranges::copy_if(found, std::back_inserter(group),
                         [&](const Record& record) { return AreAlike(record, found.back()); });
  }
  if (group.size() < found.size()) {
    warnings_.push_back(fmt::format("of the {} that {} names, only the newest {}.",
                                    Count(found.size(), "run"), ShellWord(word),
                                    group.size() == 1 ? "counts" : Count(group.size()) + " count"));
  }
  return Summarised(std::move(group));
}

Group Archive::Newest(const std::vector<std::string>& where) {
  const std::vector<Record> found = Narrowed(Listed(), where);
  if (found.empty())
    throw Error("no run meets --where.\n`prof runs --tags` lists the tags and their values.");
  return Summarised(NewestLaunch(found));
}

Group Archive::Baseline() {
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

std::vector<Record> Archive::Usable(std::vector<Record> records, const Metric& metric) {
  if (records.empty())
    throw Error("no run was found.\n`prof runs` lists them, and `prof runs --tags` their tags.");
  const size_t unfinished = std::erase_if(
      records, [](const Record& record) { return record.state != Record::kFinished; });
  if (records.empty()) throw Error("none of the runs has finished.\n`prof runs` has their states.");
  if (unfinished != 0)
    warnings_.push_back(fmt::format("left out {} that did not finish.", Count(unfinished, "run")));
  const std::string why = metric.WhyLacking(records.back());
  const size_t lacking =
      std::erase_if(records, [&](const Record& record) { return !metric.Of(record); });
  if (records.empty()) throw Error(why);
  if (lacking != 0)
    warnings_.push_back(
        fmt::format("left out {} with no {}.", Count(lacking, "run"), Printable(metric.Title())));
  WarnOfNotes(records, metric);
  return records;
}

void Archive::WarnOfNotes(const std::vector<Record>& records, const Metric& metric) {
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

const std::vector<Record>& Archive::Listed() {
  if (!listed_) listed_ = ReadStore(places_, warnings_, copies_);
  return *listed_;
}

std::vector<Record> Archive::Summarised(std::vector<Record> records) {
  for (Record& record : records) Summarise(record, CommandReadOptions(), warnings_);
  return records;
}

// Some keys are known only from a summary.
std::vector<Record> Archive::Narrowed(std::vector<Record> records,
                                      const std::vector<std::string>& where) {
  return where.empty() ? std::move(records) : Filtered(Summarised(std::move(records)), where);
}

void Archive::DropFailedAttempts(const std::string& label, bool must_finish, Group& group) {
  if (group.back().state != Record::kFinished) {
    const std::string text =
        fmt::format("run {} is in the state {}, so its figures are not those of a whole run.",
                    ShellWord(group.back().id), group.back().state);
    if (must_finish) throw Error(text + "\nRun it again, or name another.");
    warnings_.push_back(text);
    group = {group.back()};
  } else if (const size_t failed = std::erase_if(
                 group, [](const Record& run) { return run.state != Record::kFinished; })) {
    warnings_.push_back(fmt::format("left out {} of {} that did not finish.", Count(failed, "run"),
                                    ShellWord(label)));
  }
}

}  // namespace libprof
