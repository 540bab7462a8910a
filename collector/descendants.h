// What a process's descendants add to its memory and CPU time, read from /proc. One that has a
// trace of its own is left out, with all that descend from it.
#pragma once

#include <sys/types.h>

#include <functional>
#include <map>
#include <optional>
#include <string>

#include "collector/kernel_file.h"
#include "collector/proc_stat.h"

namespace libprof {

// A forked process is charged only for the memory that it does not share with its parent. The
// kernel tells that only by a slow walk of the page tables. So there are two kinds of reading: Walk
// finds how much each process shares, and Read cheaply follows what each has gained or freed since.
//
// Threads: one at a time, whose descriptors should be its own.
class Descendants {
 public:
  struct Sum {
    uint64_t count = 0;
    uint64_t bytes = 0;
    uint64_t cpu_ns = 0;  // It never falls.
  };

  explicit Descendants(std::string proc = "/proc") : proc_(std::move(proc)) {}

  // `reaped_ns` is the CPU time of the children that the process has waited for. Nothing if /proc
  // does not show this process.
  std::optional<Sum> Read(uint64_t reaped_ns);
  // Walks all descendants in one go. If their first walks were spread out, the corrections would
  // look like steadily growing memory.
  void Walk(const std::function<bool()>& must_stop);

 private:
  struct Known {
    ProcStat stat;
    bool is_new = true;
    bool is_traced = false;
    bool has_children = false;
    int64_t beyond_anonymous = 0;  // What it is charged, less its anonymous memory.
  };

  std::string_view ReadFile(pid_t pid, const std::string& name);
  std::optional<ProcStat> ReadStat(pid_t pid);
  std::optional<int64_t> ReadAnonymous(pid_t pid);
  bool IsTraced(pid_t pid);
  void FindParents();
  std::optional<Known> Visit(pid_t pid, Sum& sum);

  const std::string proc_;
  KernelFile::Buffer buffer_{};
  uint32_t readings_ = 0;
  std::map<pid_t, pid_t> parents_;  // Of every process on the host.
  std::map<pid_t, Known> known_;
  bool has_seen_traced_ = false;
  uint64_t seen_ns_ = 0;  // The CPU time of each, up to when it was last seen.
  uint64_t cpu_ns_ = 0;
};

}  // namespace libprof
