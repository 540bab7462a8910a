// Log directories as stores of runs. Each file is replaced in one step, so any number of jobs and
// readers may share one.
#pragma once

#include <functional>

#include "merge/api/session.h"
#include "merge/history/record.h"

namespace libprof {

// Whether copies of a run in several places count as one run, or each for itself.
enum class Copies : uint8_t { kAsOne, kEach };

// Oldest first. A place is a log directory or a run's folder. It reads no trace of a run that has a
// summary; any other is kUnread, with what its first trace says.
std::vector<Record> ReadStore(const std::vector<std::filesystem::path>& places,
                              std::vector<std::string>& warnings, Copies copies = Copies::kAsOne);

// Makes a kUnread run's summary, and stores it if it can.
void Summarise(Record& record, const ReadOptions& options, std::vector<std::string>& warnings);

// Makes sure that the summary on disk covers all of the run's traces, so that they may be removed.
// Throws an Error with the reason if it does not, and no such summary can be stored.
void RequireStoredSummary(Record& record, const ReadOptions& options);

// These are for a run whose command has just ended. The summary of a large one is left to the first
// command that needs it.
void MarkFailed(const std::filesystem::path& run_folder);
void KeepSummary(const std::filesystem::path& run_folder);

struct Relabelling {
  std::optional<std::string> name;
  std::map<std::string, std::optional<std::string>> tags;  // Nothing removes one.
  bool failed = false;
};
// Throws an Error if it cannot be stored, or would take the run past a limit.
void Relabel(Record& record, const Relabelling& change);

// Replaces the baseline of the runs' log directories.
void MarkBaseline(const std::vector<Record>& runs);
// The ids that a log directory's baseline names, whether those runs are there or not.
std::vector<std::string> BaselineIds(const std::filesystem::path& log_directory);

// Where `prof merge` puts its timeline, by default.
std::filesystem::path TimelineFolder(const Record& record);

}  // namespace libprof
