#pragma once

#include <filesystem>

#include "collector/descriptors.h"
#include "collector/file_system.h"
#include "proto/messages.h"

namespace libprof {

// Works out a process's share of the disk that holds its run. Together, the job's traces may use a
// tenth of the space that would be free without them, or half if the user has set a size limit, and
// a third of the free inodes. Ranks do not communicate, so each rank assumes that every other rank
// holds as many bytes as it does.
//
// Threads: one at a time.
class DiskBudget {
 public:
  DiskBudget(std::filesystem::path run_folder, const ProcessInfo& process);
  DiskBudget(const DiskBudget&) = delete;
  DiskBudget& operator=(const DiskBudget&) = delete;
  ~DiskBudget();

  // What the process may hold in all, if it holds that many bytes now. On a network it waits for a
  // server.
  Room Share(uint64_t held_bytes);

  bool on_network() const { return on_network_; }

 private:
  Room UnderQuota();
  Room UnderLustreQuota(int descriptor);

  const std::filesystem::path folder_;
  const bool on_network_;
  const bool on_lustre_;
  const uint64_t ranks_on_disk_;
  const uint64_t parts_;
  const bool is_first_rank_;
  uint64_t lustre_due_ns_ = 0;
  int descriptor_ = -1;  // Of the folder, where there may be a quota.
  FileIdentity identity_;
};

}  // namespace libprof
