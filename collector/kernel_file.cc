#include "collector/kernel_file.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <charconv>

#include "proto/usage.h"

namespace libprof {

KernelFile::~KernelFile() {
  if (HoldsDescriptor()) close(fd_);
}

// Where descriptors are scarce, they are left to the program.
void KernelFile::Open() noexcept {
  const int low = open(path_.c_str(), O_RDONLY | O_CLOEXEC);
  fd_ = low >= 0 ? fcntl(low, F_DUPFD_CLOEXEC, kLowestDescriptor) : -1;
  if (low >= 0) close(low);
  if (fd_ < 0) return path_.clear();
  identity_ = FileIdentity(fd_);
}

std::string_view KernelFile::Read(Buffer& buffer) noexcept {
  if (!path_.empty() && !HoldsDescriptor()) Open();
  const ssize_t bytes = path_.empty() ? 0 : pread(fd_, buffer.data(), buffer.size(), 0);
  return {buffer.data(), static_cast<size_t>(std::max<ssize_t>(bytes, 0))};
}

uint64_t NumberAfter(std::string_view key, std::string_view text, uint64_t unit) noexcept {
  size_t at = text.find(key);
  while (at != std::string_view::npos && at != 0 && text[at - 1] != '\n')
    at = text.find(key, at + 1);
  if (at != std::string_view::npos) at = text.find_first_not_of(" \t", at + key.size());
  if (at == std::string_view::npos) return kNoReading;
  uint64_t number = 0;
  const bool read = std::from_chars(&text[at], text.data() + text.size(), number).ec == std::errc();
  return read ? number * unit : kNoReading;
}

}  // namespace libprof
