#include "collector/task_file.h"

#include <dirent.h>
#include <fcntl.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cerrno>
#include <charconv>
#include <cstring>

namespace libprof {

int LeaveDescriptorTable() noexcept {
  constexpr long kCloseRange = 436;
  constexpr unsigned kAfterUnsharing = 2;
  if (syscall(kCloseRange, 0U, ~0U, kAfterUnsharing) == 0) return 0;
  // Before Linux 5.9 the table is copied. A copy that stayed open would keep a pipe from ending.
  try {
    if (access("/proc/thread-self/fd", R_OK) != 0 || syscall(SYS_unshare, CLONE_FILES) != 0)
      return errno;
    syscall(SYS_close, 0);  // So that there is a free one.
    const std::vector<pid_t> open = TaskFile("/proc/thread-self/fd").ListNumbers();
    for (const int descriptor : open) syscall(SYS_close, descriptor);
    return open.empty() ? EIO : 0;
  } catch (const std::bad_alloc&) {
    return ENOMEM;
  }
}

TaskFile::~TaskFile() {
  if (fd_ >= 0) syscall(SYS_close, fd_);
}

bool TaskFile::Open() noexcept {
  if (fd_ < 0) fd_ = syscall(SYS_openat, AT_FDCWD, path_.c_str(), O_RDONLY | O_CLOEXEC);
  return fd_ >= 0;
}

std::string_view TaskFile::Read(std::span<char> buffer) noexcept {
  const long bytes = Open() ? syscall(SYS_pread64, fd_, buffer.data(), buffer.size(), 0L) : 0;
  return {buffer.data(), static_cast<size_t>(std::max(bytes, 0L))};
}

std::vector<pid_t> TaskFile::ListNumbers() {
  std::vector<pid_t> numbers;
  if (!Open() || syscall(SYS_lseek, fd_, 0L, SEEK_SET) != 0) return numbers;
  std::array<char, 4096> entries{};
  for (long bytes = 0;
       (bytes = syscall(SYS_getdents64, fd_, entries.data(), entries.size())) > 0;) {
    uint16_t length = 0;
    for (long at = 0; at < bytes; at += length) {
      std::memcpy(&length, &entries[at + offsetof(dirent64, d_reclen)], sizeof length);
      const std::string_view name = &entries[at + offsetof(dirent64, d_name)];
      if (pid_t number = 0; std::from_chars(name.begin(), name.end(), number).ec == std::errc())
        numbers.push_back(number);
    }
  }
  std::ranges::sort(numbers);
  return numbers;
}

uint64_t TaskFile::CountLinks() noexcept {
  struct stat status {};
  return Open() && syscall(SYS_fstat, fd_, &status) == 0 ? status.st_nlink : 0;
}

}  // namespace libprof
