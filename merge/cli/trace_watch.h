#pragma once

#include <filesystem>
#include <set>
#include <string>
#include <vector>

namespace libprof {

// Sees what a command adds to a log directory, and explains what it did not.
class TraceWatch {
 public:
  explicit TraceWatch(std::filesystem::path log_directory);

  std::vector<std::filesystem::path> NewRuns() const;

  // After the command. None if it left a run with a trace of every rank.
  std::vector<std::string> Warnings(const std::vector<std::string>& command, bool succeeded) const;

 private:
  std::filesystem::path log_directory_;
  std::set<std::filesystem::path> old_runs_;
};

}  // namespace libprof
