#include "collector/owned_file.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <unistd.h>

#include <array>
#include <climits>
#include <string>
#include <system_error>
#include <utility>

namespace libprof {

OwnedFile::OwnedFile(std::filesystem::path path) : path_(std::move(path)) {
  Open(O_CREAT | O_EXCL);
  identity_ = FileIdentity(fd_);
}

OwnedFile::~OwnedFile() { Close(); }

void OwnedFile::Close() noexcept {
  if (HoldsDescriptor()) close(fd_);
  fd_ = -1;
}

void OwnedFile::Open(int flags) {
  fd_ = open(path_.c_str(), O_RDWR | O_CLOEXEC | O_NOFOLLOW | flags, 0666);
  if (fd_ < 0) Fail(errno);
  const int moved = fcntl(fd_, F_DUPFD_CLOEXEC, kLowestDescriptor);
  if (moved >= 0) close(std::exchange(fd_, moved));
}

void OwnedFile::Fail(int error) const {
  throw std::system_error(error, std::generic_category(), path_.string());
}

void OwnedFile::EnsureOpen() {
  if (deleted_) Fail(ENOENT);
  if (HoldsDescriptor()) return;
  if (restricted_mode_ != 0) chmod(path_.c_str(), restricted_mode_ | S_IWUSR);
  Open(0);
  if (restricted_mode_ != 0) fchmod(fd_, restricted_mode_);
  if (HoldsDescriptor()) return;
  close(std::exchange(fd_, -1));
  Fail(ESTALE);
}

// NFS and FUSE do not delete an open file, but give it a hidden name.
bool OwnedFile::CloseIfDeleted() noexcept {
  struct stat status {};
  if (deleted_ || fd_ < 0) return deleted_;
  if (fstat(fd_, &status) != 0) {
    // Another host has deleted it. The descriptor can no longer be shown to be ours.
    return deleted_ = errno == ESTALE;
  }
  if (!HoldsDescriptor()) return false;
  std::array<char, 32> link{};
  std::array<char, PATH_MAX> path{};
  std::snprintf(link.data(), link.size(), "/proc/self/fd/%d", fd_);
  const ssize_t length = readlink(link.data(), path.data(), path.size());
  std::string_view name(path.data(), static_cast<size_t>(std::max<ssize_t>(length, 0)));
  name.remove_prefix(name.rfind('/') + 1);
  deleted_ = status.st_nlink == 0 || name.starts_with(".nfs") || name.starts_with(".fuse_hidden");
  if (deleted_) Close();
  return deleted_;
}

void OwnedFile::Restrict(mode_t mode) {
  EnsureOpen();
  struct stat status {};
  if (fstat(fd_, &status) == 0 && fchmod(fd_, status.st_mode & mode) == 0)
    restricted_mode_ = status.st_mode & mode;
}

void OwnedFile::Append(std::string_view bytes) { Overwrite(size_, bytes); }

void OwnedFile::Overwrite(uint64_t offset, std::string_view bytes) {
  EnsureOpen();
  struct stat status {};
  if (fstat(fd_, &status) == 0 && status.st_nlink == 0 && CloseIfDeleted()) Fail(ENOENT);
  // Writing past the limit would raise SIGXFSZ.
  rlimit limit{};
  if (getrlimit(RLIMIT_FSIZE, &limit) == 0 && offset + bytes.size() > limit.rlim_cur) Fail(EFBIG);

  for (size_t done = 0; done < bytes.size();) {
    const ssize_t wrote =
        pwrite(fd_, bytes.data() + done, bytes.size() - done, static_cast<off_t>(offset + done));
    if (wrote > 0) {
      done += static_cast<size_t>(wrote);
    } else if (wrote == 0 || errno != EINTR) {
      const int error = wrote == 0 ? ENOSPC : errno;
      std::ignore = ftruncate(fd_, static_cast<off_t>(size_));
      Fail(error);
    }
  }
  size_ = std::max(size_, offset + bytes.size());
}

void OwnedFile::Truncate(uint64_t size) {
  EnsureOpen();
  if (ftruncate(fd_, static_cast<off_t>(size)) != 0) Fail(errno);
  size_ = size;
}

void OwnedFile::Sync() {
  EnsureOpen();
  while (fdatasync(fd_) != 0) {
    if (errno != EINTR) Fail(errno);
  }
}

void* OwnedFile::AppendMapped(size_t bytes) {
  const auto offset = static_cast<off_t>(size_);
  Append(std::string(bytes, '\0'));
  void* mapping = mmap(nullptr, bytes, PROT_READ | PROT_WRITE, MAP_SHARED, fd_, offset);
  if (mapping != MAP_FAILED) return mapping;
  const int error = errno;
  Truncate(static_cast<uint64_t>(offset));
  Fail(error);
}

std::string OwnedFile::Read(uint64_t offset, size_t bytes) {
  EnsureOpen();
  std::string block(bytes, '\0');
  for (size_t done = 0; done < bytes;) {
    const ssize_t got = pread(fd_, &block[done], bytes - done, static_cast<off_t>(offset + done));
    if (got < 0 && errno == EINTR) continue;
    if (got <= 0) Fail(got == 0 ? EIO : errno);
    done += static_cast<size_t>(got);
  }
  return block;
}

void OwnedFile::AppendFrom(OwnedFile& other, uint64_t offset) {
  constexpr uint64_t kBlockBytes = uint64_t{256} << 10;
  for (; offset < other.size_; offset += kBlockBytes)
    Append(other.Read(offset, std::min(kBlockBytes, other.size_ - offset)));
}

void OwnedFile::Rename(std::filesystem::path path) {
  if (rename(path_.c_str(), path.c_str()) != 0) Fail(errno);
  path_ = std::move(path);
}

void OwnedFile::Remove() noexcept { unlink(path_.c_str()); }

void OwnedFile::Discard() noexcept {
  Close();
  Remove();
}

}  // namespace libprof
