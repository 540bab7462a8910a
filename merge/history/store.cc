#include "merge/history/store.h"

#include <fmt/format.h>

#include <chrono>

#include "merge/base/error.h"
#include "merge/base/file.h"
#include "merge/base/stored_json.h"
#include "merge/history/make_record.h"
#include "merge/history/record_json.h"
#include "merge/read/locate.h"
#include "merge/read/process_message.h"
#include "merge/read/removed_traces.h"
#include "proto/format.h"
#include "proto/secrets.h"

namespace libprof {
namespace {

namespace fs = std::filesystem;
using nlohmann::json;

constexpr uint64_t kStoreVersion = 1;

// Null if there is none. Throws an Error for a newer one, and json's exceptions for damage.
json ReadStored(const fs::path& path) {
  if (!fs::exists(path)) return {};
  return ParseStored(path, ReadFile(path, kMaxSummaryBytes), kStoreVersion);
}

// For a file that cannot be made again from the traces.
template <typename Use>
auto UseStored(const fs::path& path, Use use) {
  try {
    return use(ReadStored(path));
  } catch (const json::exception&) {
    throw Error(Show(path) + " is damaged.\nRemove it, and set again what it held.");
  }
}

void ApplyLabels(const json& labels, Record& record) {
  if (labels.is_null()) return;
  record.name = labels.value("name", record.name);
  if (labels.value("failed", false) && record.state == Record::kFinished)
    record.state = Record::kFailed;
  for (const auto& [key, value] : labels.at("tags").items()) {
    if (value.is_null()) {
      record.tags.erase(key);
    } else {
      record.tags[key] = value.get<std::string>();
    }
  }
}

void Settle(const fs::path& folder, Record& record) {
  record.folder = folder;
  record.id = fs::canonical(folder).filename();
  UseStored(folder / kLabelsFile, [&](const json& labels) { ApplyLabels(labels, record); });
}

std::optional<Record> StoredRecord(const fs::path& folder, std::vector<std::string>& warnings) {
  try {
    const json stored = ReadStored(folder / kSummaryFile);
    if (stored.is_null()) return std::nullopt;
    auto record = stored.get<Record>();
    if (stored.contains("unknown")) {
      stored["unknown"].get_to(record.unknown);
    } else {
      UpdateEarlierRecord(record);
    }
    if (!stored.value("keeps_secrets", false))
      record.command = MaskSecrets(std::move(record.command));
    // Late ranks, or the rest of a copy, may have come since.
    if (record.state != Record::kFinished && TraceBytes(folder) > record.trace_bytes)
      return std::nullopt;
    return record;
  } catch (const json::exception&) {
    if (TraceFiles(folder).empty())
      throw Error(Show(folder / kSummaryFile) + " is damaged, and its traces are gone.");
    warnings.push_back(Show(folder / kSummaryFile) + " is damaged, so the run is read again.");
    return std::nullopt;
  }
}

std::optional<Record> PeekRecord(const fs::path& folder) {
  const fs::path first = folder / (RankStem(0, 0) + std::string(kTraceSuffix));
  std::optional<ProcessInfo> process = fs::exists(first) ? PeekProcess(first) : std::nullopt;
  if (!process) process = PeekRun(folder);
  return process ? std::optional(RecordOfProcess(*process)) : std::nullopt;
}

void GiveUp(const std::exception& error, Record& record, std::vector<std::string>& warnings) {
  record.state = Record::kUnreadable;
  record.measures.clear();
  record.timings.clear();
  record.notes = {error.what()};
  warnings.push_back(fmt::format("run {} cannot be read: {}", ShellWord(record.id), error.what()));
}

// Nothing for a folder that is no run's.
std::optional<Record> ReadRecord(const fs::path& folder, std::vector<std::string>& warnings) {
  // One that cannot be read keeps its place in time, so that no older one passes for the newest.
  Record record{.state = std::string(Record::kUnread), .id = folder.filename(), .folder = folder};
  try {
    const auto modified = std::chrono::file_clock::to_sys(fs::last_write_time(folder));
    record.start_unix_s = std::chrono::duration<double>(modified.time_since_epoch()).count();
    std::optional<Record> known = StoredRecord(folder, warnings);
    if (!known) known = PeekRecord(folder);
    if (!known && TraceFiles(folder).empty()) {
      known = StoredRecord(folder, warnings);  // It may have been pruned just now.
      if (!known) return std::nullopt;
    }
    if (known) record = std::move(*known);
    Settle(folder, record);
  } catch (const std::runtime_error& error) {
    GiveUp(error, record, warnings);
  }
  return record;
}

// The same for every path to a folder, and another for a link to it.
std::string PlaceOf(const fs::path& folder) {
  std::error_code ignored;
  return fs::is_symlink(folder, ignored) ? folder : fs::weakly_canonical(folder, ignored);
}

// False if the traces were pruned meanwhile, which may have cut the reading short. The stored
// summary then takes the record's place.
bool KeptItsTraces(Record& record, std::vector<std::string>& warnings) {
  std::error_code ignored;
  if (!fs::exists(record.folder / kSummaryFile, ignored) || !TraceFiles(record.folder).empty())
    return true;
  if (std::optional<Record> stored = ReadRecord(record.folder, warnings)) {
    stored->is_baseline = record.is_baseline;
    record = std::move(*stored);
  }
  return false;
}

}  // namespace

std::vector<Record> ReadStore(const std::vector<fs::path>& places,
                              std::vector<std::string>& warnings, Copies copies) {
  std::vector<Record> records;
  std::set<std::pair<std::string, double>> seen;
  for (const fs::path& place : places) {
    if (!fs::is_directory(place)) {
      throw Error(fmt::format("{} {}.\nProfile a program first, or name a log directory.",
                              Show(place),
                              fs::exists(place) ? "is not a folder" : "does not exist"));
    }
    std::vector<fs::path> folders = RunFolders(place);
    const std::vector<std::string> baseline =
        BaselineIds(folders.empty() ? LogDirectoryOf(place) : LogDirectoryOf(folders[0]));
    if (folders.empty()) folders = {place};
    for (const fs::path& folder : folders) {
      std::optional<Record> record = ReadRecord(folder, warnings);
      if (!record) continue;
      const std::string key = copies == Copies::kEach ? PlaceOf(folder) : record->id;
      if (!seen.emplace(key, record->start_unix_s).second) continue;
      record->is_baseline = std::ranges::count(baseline, record->id) != 0;
      records.push_back(std::move(*record));
    }
  }
  std::ranges::sort(records, {},
                    [](const Record& one) { return std::tie(one.start_unix_s, one.id); });
  return records;
}

void Summarise(Record& record, const ReadOptions& options, std::vector<std::string>& warnings) {
  if (record.state != Record::kUnread) return;
  try {
    const uint64_t bytes = TraceBytes(record.folder);
    Session session({record.folder}, options);
    const Run& run = session.run();
    Record made = MakeRecord(session);
    if (!KeptItsTraces(record, warnings)) return;
    made.trace_bytes = bytes;
    made.is_baseline = record.is_baseline;
    json document = made;
    document["unknown"] = made.unknown;
    if (run.ranks.front().process.keeps_secrets) document["keeps_secrets"] = true;
    Settle(record.folder, made);
    record = std::move(made);
    if (record.state == Record::kRunning) return;
    // From the log directory.
    document["links"] = {{"trace", (fs::path(kRunsFolder) / record.id).string()},
                         {"xprof", (fs::path(kTimelinesFolder) / record.id).string()}};
    WriteStored(record.folder / kSummaryFile, std::move(document), kStoreVersion);
  } catch (const std::runtime_error& error) {
    if (record.state != Record::kUnread) {
      warnings.push_back(fmt::format("a summary is not kept: {}", error.what()));
    } else if (KeptItsTraces(record, warnings)) {
      GiveUp(error, record, warnings);
    }
  }
}

void RequireStoredSummary(Record& record, const ReadOptions& options) {
  const auto lacks_some = [](const Record& any) {
    return any.state != Record::kUnreadable &&
           (any.state == Record::kUnread ||
            (TraceBytes(any.folder) > any.trace_bytes && !TraceFiles(any.folder).empty()));
  };
  std::vector<std::string> troubles;
  if (lacks_some(record)) {
    record.state = Record::kUnread;
    Summarise(record, options, troubles);
  }
  if (record.state == Record::kRunning) throw Error("it is still running");
  if (record.state == Record::kUnreadable) throw Error("it cannot be read: " + record.notes.at(0));
  if (!troubles.empty()) throw Error(troubles.front());
  const std::optional<Record> stored = ReadRecord(record.folder, troubles);
  if (!stored || stored->state == Record::kUnreadable || lacks_some(*stored))
    throw Error("it changed while its summary was being made");
}

// What is amiss is for the commands that read the run to tell.
void MarkFailed(const fs::path& run_folder) {
  std::vector<std::string> ignored_warnings;
  if (std::optional<Record> record = ReadRecord(run_folder, ignored_warnings))
    Relabel(*record, {.failed = true});
}

void KeepSummary(const fs::path& run_folder) {
  constexpr uint64_t kMaxBytes = uint64_t{16} << 20;  // A few seconds' reading.
  std::vector<std::string> ignored_warnings;
  std::optional<Record> record = ReadRecord(run_folder, ignored_warnings);
  if (record && TraceBytes(run_folder) <= kMaxBytes) Summarise(*record, {}, ignored_warnings);
}

void Relabel(Record& record, const Relabelling& change) {
  const File folder = File::OpenToRead(record.folder);
  folder.Lock();
  UseStored(record.folder / kLabelsFile, [&](json labels) {
    if (labels.is_null()) labels["tags"] = json::object();
    if (change.failed) labels["failed"] = true;
    if (change.name) labels["name"] = *change.name;
    for (const auto& [key, value] : change.tags)
      labels["tags"][key] = value ? json(*value) : json();
    ApplyLabels(labels, record);
    if (JoinTags(record.tags).size() > kMaxTagsBytes) {
      throw Error(fmt::format(
          "the tags of {} would be past the limit of {} bytes.\nRemove some with --untag.",
          ShellWord(record.id), kMaxTagsBytes));
    }
    WriteStored(record.folder / kLabelsFile, std::move(labels), kStoreVersion);
  });
}

void MarkBaseline(const std::vector<Record>& runs) {
  std::map<fs::path, std::vector<std::string>> ids;
  for (const Record& run : runs) ids[LogDirectoryOf(run.folder)].push_back(run.id);
  for (const auto& [directory, own] : ids)
    WriteStored(directory / kBaselineFile, {{"runs", own}}, kStoreVersion);
}

std::vector<std::string> BaselineIds(const fs::path& log_directory) {
  return UseStored(log_directory / kBaselineFile, [](const json& stored) {
    return stored.is_null() ? std::vector<std::string>()
                            : stored.at("runs").get<std::vector<std::string>>();
  });
}

fs::path TimelineFolder(const Record& record) {
  return LogDirectoryOf(record.folder) / kTimelinesFolder / record.id;
}

}  // namespace libprof
