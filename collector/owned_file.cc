#include "collector/owned_file.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <unistd.h>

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
  if (HoldsDescriptor()) return;
  Open(0);
  if (HoldsDescriptor()) return;
  close(std::exchange(fd_, -1));
  Fail(ESTALE);
}

void OwnedFile::Append(std::string_view bytes) { Overwrite(size_, bytes); }

void OwnedFile::Overwrite(uint64_t offset, std::string_view bytes) {
  EnsureOpen();
  struct stat status {};
  if (fstat(fd_, &status) == 0 && status.st_nlink == 0) Fail(ENOENT);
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

void* OwnedFile::AppendMapped(size_t bytes) {
  const auto offset = static_cast<off_t>(size_);
  Append(std::string(bytes, '\0'));
  void* mapping = mmap(nullptr, bytes, PROT_READ | PROT_WRITE, MAP_SHARED, fd_, offset);
  if (mapping != MAP_FAILED) return mapping;
  const int error = errno;
  Truncate(static_cast<uint64_t>(offset));
  throw MappingError(error, std::generic_category(), path_.string());
}

void OwnedFile::AppendFrom(OwnedFile& other, uint64_t offset) {
  other.EnsureOpen();
  std::string block(size_t{256} << 10, '\0');
  while (offset < other.size_) {
    const ssize_t got = pread(other.fd_, block.data(), block.size(), static_cast<off_t>(offset));
    if (got < 0 && errno == EINTR) continue;
    if (got <= 0) other.Fail(got == 0 ? EIO : errno);
    Append({block.data(), static_cast<size_t>(got)});
    offset += static_cast<uint64_t>(got);
  }
}

void OwnedFile::Rename(std::filesystem::path path) {
  if (rename(path_.c_str(), path.c_str()) != 0) Fail(errno);
  path_ = std::move(path);
}

void OwnedFile::Remove() noexcept { unlink(path_.c_str()); }

}  // namespace libprof
