// Descriptors of ours inside somebody else's process.
#pragma once

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

namespace libprof {

// Out of the way of the low numbers that the program would get from open or pick for dup2.
inline constexpr int kLowestDescriptor = 200;

// Growing the kernel's table of descriptors takes some 20 ms once a process has threads, and next
// to nothing before. So this comes before MPI starts its own.
inline void MakeRoomForDescriptors() noexcept {
  // Closing a copy of one of the program's would drop its locks on that file.
  const int own = open("/", O_PATH | O_CLOEXEC);
  close(fcntl(own, F_DUPFD_CLOEXEC, kLowestDescriptor));
  close(own);
}

// The program may close a descriptor, and reuse its number.
class FileIdentity {
 public:
  FileIdentity() = default;
  explicit FileIdentity(int fd) noexcept {
    struct stat status {};
    fstat(fd, &status);
    device_ = status.st_dev;
    inode_ = status.st_ino;
  }

  bool IsAt(int fd) const noexcept {
    const FileIdentity now = fd >= 0 ? FileIdentity(fd) : FileIdentity();
    return inode_ != 0 && now.device_ == device_ && now.inode_ == inode_;
  }

 private:
  dev_t device_ = 0;
  ino_t inode_ = 0;
};

}  // namespace libprof
