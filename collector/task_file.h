// Files of /proc, for a thread whose descriptors are in a table of its own, so that they take none
// of the job's. All calls are raw, since sanitizers and I/O tools keep books by a descriptor's
// number.
#pragma once

#include <sys/types.h>

#include <cstdint>
#include <span>
#include <string>
#include <vector>

namespace libprof {

// Gives the calling thread an empty table of descriptors. Returns an errno, or 0.
int LeaveDescriptorTable() noexcept;

// A small file that is opened at its first read. It is empty if it cannot be read.
class TaskFile {
 public:
  explicit TaskFile(std::string path) : path_(std::move(path)) {}
  TaskFile(const TaskFile&) = delete;
  TaskFile& operator=(const TaskFile&) = delete;
  ~TaskFile();

  std::string_view Read(std::span<char> buffer) noexcept;
  // Of a folder: its entries that are numbers, ascending.
  std::vector<pid_t> ListNumbers();
  // Of a folder in /proc: this changes with the number of its entries.
  uint64_t CountLinks() noexcept;

 private:
  bool Open() noexcept;

  std::string path_;
  long fd_ = -1;
};

}  // namespace libprof
