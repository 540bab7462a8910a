#pragma once

#include <sys/types.h>

#include <cstdint>
#include <filesystem>
#include <string_view>

namespace libprof {

// An append-only file of ours inside somebody else's process. The program may close our descriptor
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

  void Remove() noexcept;

 private:
  void Open(int flags);
  bool HoldsDescriptor() const noexcept;
  [[noreturn]] void Fail(int error) const;

  std::filesystem::path path_;
  int fd_ = -1;
  dev_t device_ = 0;
  ino_t inode_ = 0;
  uint64_t size_ = 0;
};

}  // namespace libprof
