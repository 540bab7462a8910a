// prof's commands, with their arguments parsed. Each returns its exit status, or throws an Error.
#pragma once

#include <filesystem>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "merge/read/run.h"
#include "merge/write/selection.h"

namespace libprof {

struct RunOptions {
  std::map<std::string, std::string> settings;  // By variable.
  std::vector<std::string> command;
};
int RunCommand(const RunOptions& options);

struct MergeOptions {
  std::vector<std::string> runs;
  std::string output;
  Selection selection;
};
int MergeCommand(const MergeOptions& options);

struct ReportOptions {
  std::vector<std::string> runs;
  bool json = false;
};
int ReportCommand(const ReportOptions& options);

struct ViewOptions {
  std::vector<std::string> runs;
  std::optional<uint16_t> port;
};
int ViewCommand(const ViewOptions& options);

// The run that the RUN arguments mean, on one clock.
Run OpenRun(const std::vector<std::string>& arguments);

// Writes the timeline with a progress bar, and prints its warnings. Returns a line on what it
// holds.
std::string Merge(const Run& run, const Selection& selection, const std::filesystem::path& path);

}  // namespace libprof
