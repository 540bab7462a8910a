#pragma once

#include <sys/resource.h>

#include <memory>

#include "collector/monitor.h"
#include "collector/trace_file.h"

namespace libprof {

// A run that holds only the readings of another process and its descendants. It starts the
// process's one watcher, so it needs a process of its own, which must not destroy it.
class OutsideRecord {
 public:
  // Throws if the run cannot be made.
  OutsideRecord(const std::string& log_directory, pid_t pid,
                const std::vector<std::string>& command);

  // With what wait4 said of the process.
  void End(int status, const rusage& usage);
  void Remove() const;

 private:
  std::shared_ptr<TreeUsage> usage_;
  std::unique_ptr<TraceFile> file_;
  Monitor* monitor_ = nullptr;
  std::filesystem::path folder_;
};

}  // namespace libprof
