#pragma once

#include <sys/types.h>

#include <cstdint>
#include <filesystem>
#include <string_view>
#include <system_error>

#include "collector/descriptors.h"

namespace libprof {

inline bool IsOutOfSpace(const std::system_error& error) {
  return error.code().value() == ENOSPC || error.code().value() == EDQUOT;
}

// A file of ours inside somebody else's process. The program may close our descriptor
// and reuse its number, so every use first checks that it is still this file, and reopens it if
// not. No failure raises a signal; each throws std::system_error and leaves the file as it was.
//
// Threads: one at a time.
class OwnedFile {
 public:
  // Fails with EEXIST rather than overwrite a file or follow a link.
  explicit OwnedFile(std::filesystem::path path);
  OwnedFile(const OwnedFile&) = delete;
  OwnedFile& operator=(const OwnedFile&) = delete;
  ~OwnedFile();

  void Append(std::string_view bytes);

  // Appends `bytes` of zeros, with their disk blocks in place so that no store can raise SIGBUS,
  // and maps them shared. The mapping outlives this object.
  void* AppendMapped(size_t bytes);

  // Replaces bytes that it has, and may add more. A failure may leave them torn.
  void Overwrite(uint64_t offset, std::string_view bytes);
  void Truncate(uint64_t size);
  // Waits until the disk, or its server, has taken all that was written.
  void Sync();

  std::string Read(uint64_t offset, size_t bytes);

  // Appends what `other` holds from `offset` on.
  void AppendFrom(OwnedFile& other, uint64_t offset);

  // Replaces any file at `path`.
  void Rename(std::filesystem::path path);
  void Remove() noexcept;
  // Closes it first, since NFS and FUSE keep an open file under a hidden name.
  void Discard() noexcept;
  // The next use opens it again.
  void Close() noexcept;

  // A deleted file keeps its room for as long as it is open. Every later use fails.
  bool CloseIfDeleted() noexcept;

  // Takes away the rights that `mode` lacks. We can still write to it.
  void Restrict(mode_t mode);

  // For fdatasync. It is -1 if the program has closed it, which also wrote the file out.
  int descriptor() const { return HoldsDescriptor() ? fd_ : -1; }
  const std::filesystem::path& path() const { return path_; }
  uint64_t size() const { return size_; }

 private:
  void Open(int flags);
  void EnsureOpen();
  bool HoldsDescriptor() const noexcept { return identity_.IsAt(fd_); }
  [[noreturn]] void Fail(int error) const;

  std::filesystem::path path_;
  int fd_ = -1;
  FileIdentity identity_;
  uint64_t size_ = 0;
  mode_t restricted_mode_ = 0;
  bool deleted_ = false;
};

}  // namespace libprof
