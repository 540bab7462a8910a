#pragma once

#include "merge/cli/child.h"
#include "merge/cli/trace_watch.h"

namespace libprof {

// Records a command's memory from outside, in a process of its own, for as long as the command has
// left no trace itself. Once it has, that record is removed.
class CommandMonitor {
 public:
  // Signals must be blocked. If no process can be started, nothing is recorded.
  CommandMonitor(pid_t command_pid, const std::vector<std::string>& command,
                 const TraceWatch& watch);
  CommandMonitor(const CommandMonitor&) = delete;
  CommandMonitor& operator=(const CommandMonitor&) = delete;
  ~CommandMonitor();

  // Returns whether a record was kept.
  bool End(const ChildEnd& end);

 private:
  pid_t pid_ = -1;
  int socket_ = -1;
};

}  // namespace libprof
