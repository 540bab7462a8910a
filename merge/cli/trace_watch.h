#pragma once

#include <filesystem>
#include <set>
#include <string>
#include <vector>

namespace libprof {

// Sees what a command adds to a log directory, and explains what it did not.
class TraceWatch {
 public:
  TraceWatch(std::filesystem::path log_directory, std::string invocation);

  enum class Also : uint8_t { kNone, kUnsure, kMonitored };

  // Those that the command has traced, and not other jobs that share the directory. It is unsure of
  // one that cannot be read, or that the invocation did not reach.
  std::vector<std::filesystem::path> NewRuns(Also also = Also::kNone) const;

  // After the command. None if it left a run with a trace of every rank.
  std::vector<std::string> Warnings(const std::vector<std::string>& command, bool succeeded,
                                    bool monitored) const;

 private:
  std::filesystem::path log_directory_;
  std::string invocation_;
  std::set<std::filesystem::path> old_runs_;
};

// Whether it plainly starts a job, whose ranks are not its own processes or will trace themselves.
bool StartsJob(const std::vector<std::string>& command);

}  // namespace libprof
