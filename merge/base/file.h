#pragma once

#include <cstdint>
#include <filesystem>
#include <functional>
#include <memory>
#include <span>
#include <string>
#include <string_view>

namespace libprof {

// An open file. Every failure throws an Error that names it.
class File {
 public:
  static File OpenToRead(const std::filesystem::path& path);
  // Under a new hidden name in `folder`. It is removed again unless it is published: if we are
  // killed, by the next call for that folder.
  static File CreateTemporary(const std::filesystem::path& folder,
                              std::string_view remedy = "Name another place with --output.");

  // The same beside `path`, whose folder is made if need be. Refuses a folder, and the names of a
  // run's own files.
  static File CreateOutput(const std::filesystem::path& path, std::string_view remedy);

  // With no name, in the folder for temporary files or in that one.
  static std::unique_ptr<File> CreateScratch();
  static std::unique_ptr<File> CreateScratch(const std::filesystem::path& folder);

  File(const File&) = delete;
  File& operator=(const File&) = delete;
  ~File();

  const std::filesystem::path& path() const { return path_; }
  int descriptor() const { return fd_; }
  uint64_t Size() const;
  // `out` comes back shorter than `bytes` at the end of the file.
  void Read(uint64_t offset, size_t bytes, std::string& out) const;
  // Returns how many bytes there were.
  size_t Read(uint64_t offset, std::span<char> out) const;
  void Write(uint64_t offset, std::string_view bytes);

  // Waits for any other holder, where the file system has locks. Closing lets go.
  void Lock() const;

  bool IsOurs() const;  // The user's, that is.
  void ForbidOthersToWrite() const;
  // Renames a temporary file to `path` in one step.
  void Publish(const std::filesystem::path& path);
  // Removes a temporary file's name now, so that it is gone even if we are killed.
  void Hide();

 private:
  File(std::filesystem::path path, int flags, std::string_view remedy = "");
  [[noreturn]] void Fail(std::string_view verb) const;

  std::filesystem::path path_;
  std::string_view remedy_;  // For a failure to write.
  int fd_;
  bool temporary_;
};

// For a file that a live process may remove at any time. False if it is not there, or went while
// `read` was running.
bool ReadUnlessRemoved(const std::filesystem::path& path,
                       const std::function<void(const File&)>& read);

// In one step, as File::CreateOutput allows.
void WriteFile(const std::filesystem::path& path, std::string_view bytes, std::string_view remedy);

// Throws an Error if it is longer than `max_bytes`.
std::string ReadFile(const std::filesystem::path& path, uint64_t max_bytes);

}  // namespace libprof
