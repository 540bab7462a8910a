#pragma once

#include <sys/types.h>

#include <array>
#include <cstdint>
#include <string>
#include <string_view>

#include "collector/descriptors.h"

namespace libprof {

// A small file of /proc or /sys that is read again and again. It stays open, since opening takes
// the program's lowest free descriptor for a moment, and is opened anew if the program closes it.
//
// Threads: one at a time.
class KernelFile {
 public:
  using Buffer = std::array<char, 8192>;

  explicit KernelFile(std::string path = "") : path_(std::move(path)) {}
  KernelFile(const KernelFile&) = delete;
  KernelFile& operator=(const KernelFile&) = delete;
  ~KernelFile();

  // Empty if it cannot be read.
  std::string_view Read(Buffer& buffer) noexcept;

 private:
  bool HoldsDescriptor() const noexcept { return identity_.IsAt(fd_); }
  void Open() noexcept;

  std::string path_;  // Emptied once it has failed to open.
  int fd_ = -1;
  FileIdentity identity_;
};

inline constexpr uint64_t kKib = 1024;

// The number after `key` at the start of a line, times `unit`, or kNoReading.
uint64_t NumberAfter(std::string_view key, std::string_view text, uint64_t unit = 1) noexcept;

}  // namespace libprof
