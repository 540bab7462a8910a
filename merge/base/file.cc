#include "merge/base/file.h"

#include <fcntl.h>
#include <fmt/format.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <random>
#include <system_error>
#include <utility>

#include "merge/base/error.h"
#include "merge/base/formatter.h"
#include "proto/format.h"
#include "proto/usage.h"

namespace libprof {
namespace {

constexpr int kCreate = O_RDWR | O_CREAT | O_EXCL;
constexpr std::string_view kTemporaryPrefix = ".prof-";
constexpr std::string_view kTemporarySuffix = ".tmp";

std::filesystem::path NewName(const std::filesystem::path& folder) {
  return folder /
         fmt::format("{}{:08x}{}", kTemporaryPrefix, std::random_device()(), kTemporarySuffix);
}

bool IsNameInRun(std::string_view name) {
  const auto ends_with = [&](std::string_view suffix) { return name.ends_with(suffix); };
  return name == kNamesFile || name == kLabelsFile ||
         (name.ends_with(".pb") && name.find(".segment-") != std::string_view::npos) ||
         std::ranges::any_of(
             std::array{kTraceSuffix, kBuffersSuffix, kUsageSuffix, kGpusSuffix, kPoolsSuffix},
             ends_with);
}

// Those of a prof that was killed. A live one holds a lock on its own.
void RemoveStaleTemporaries(const std::filesystem::path& folder) {
  std::error_code ignored;
  for (const auto& entry : std::filesystem::directory_iterator(folder, ignored)) {
    const std::string name = entry.path().filename();
    if (!name.starts_with(kTemporaryPrefix) || !name.ends_with(kTemporarySuffix)) continue;
    const int fd = open(entry.path().c_str(), O_RDWR | O_CLOEXEC | O_NOFOLLOW | O_NONBLOCK);
    if (fd < 0) continue;
    if (flock(fd, LOCK_EX | LOCK_NB) == 0) unlink(entry.path().c_str());
    close(fd);
  }
}

}  // namespace

File::File(std::filesystem::path path, int flags, std::string_view remedy)
    : path_(std::move(path)),
      remedy_(remedy),
      fd_(open(path_.c_str(), flags | O_CLOEXEC, 0666)),
      temporary_((flags & O_CREAT) != 0) {
  // Until it is locked, another thread or prof can take it for a stale one. That one removes it
  // before it gives up the lock.
  while (fd_ >= 0 && temporary_ && flock(fd_, LOCK_EX) == 0 && access(path_.c_str(), F_OK) != 0 &&
         errno == ENOENT) {
    close(fd_);
    path_ = NewName(path_.parent_path());
    fd_ = open(path_.c_str(), flags | O_CLOEXEC, 0666);
  }
  if (fd_ < 0) Fail(temporary_ ? "write" : "read");
}

File::~File() {
  close(fd_);
  Hide();
}

// Not blocking, in case the name is a FIFO's.
File File::OpenToRead(const std::filesystem::path& path) { return {path, O_RDONLY | O_NONBLOCK}; }

File File::CreateTemporary(const std::filesystem::path& folder, std::string_view remedy) {
  RemoveStaleTemporaries(folder);
  return {NewName(folder), kCreate, remedy};
}

File File::CreateOutput(const std::filesystem::path& path, std::string_view remedy) {
  std::error_code ignored;  // Creating the file reports it.
  if (std::filesystem::is_directory(path, ignored) || IsNameInRun(path.filename().string())) {
    throw Error(fmt::format(
        "{} is {}.\n{}", Show(path),
        std::filesystem::is_directory(path, ignored) ? "a folder" : "named like a trace", remedy));
  }
  const std::filesystem::path folder = std::filesystem::absolute(path).parent_path();
  std::filesystem::create_directories(folder, ignored);
  return CreateTemporary(folder, remedy);
}

std::unique_ptr<File> File::CreateScratch() {
  const char* folder = std::getenv("TMPDIR");
  std::unique_ptr<File> file(new File(NewName(folder != nullptr && *folder != 0 ? folder : "/tmp"),
                                      kCreate, "Set TMPDIR to a folder with room."));
  file->Hide();
  return file;
}

std::unique_ptr<File> File::CreateScratch(const std::filesystem::path& folder) {
  std::unique_ptr<File> file(
      new File(NewName(folder), kCreate, "Name another place with --output."));
  file->Hide();
  return file;
}

void File::Fail(std::string_view verb) const {
  const std::string cause = std::generic_category().message(errno);
  if (verb == "read") throw Error(fmt::format("cannot read {}: {}", Show(path_), cause));
  throw Error(
      fmt::format("cannot write in {}: {}.\n{}", Show(path_.parent_path()), cause, remedy_));
}

uint64_t File::Size() const {
  struct stat status {};
  if (fstat(fd_, &status) != 0) Fail("read");
  return static_cast<uint64_t>(status.st_size);
}

void File::Read(uint64_t offset, size_t bytes, std::string& out) const {
  out.resize(bytes);
  out.resize(Read(offset, out));
}

size_t File::Read(uint64_t offset, std::span<char> out) const {
  size_t done = 0;
  while (done < out.size()) {
    const ssize_t got =
        pread(fd_, &out[done], out.size() - done, static_cast<off_t>(offset + done));
    if (got < 0) Fail("read");
    if (got == 0) break;
    done += static_cast<size_t>(got);
  }
  return done;
}

void File::Write(uint64_t offset, std::string_view bytes) {
  while (!bytes.empty()) {
    const ssize_t wrote = pwrite(fd_, bytes.data(), bytes.size(), static_cast<off_t>(offset));
    if (wrote <= 0) Fail("write");
    offset += static_cast<uint64_t>(wrote);
    bytes.remove_prefix(static_cast<size_t>(wrote));
  }
}

void File::Lock() const { flock(fd_, LOCK_EX); }

bool File::IsOurs() const {
  struct stat status {};
  return fstat(fd_, &status) == 0 && status.st_uid == geteuid();
}

void File::ForbidOthersToWrite() const {
  struct stat status {};
  if (fstat(fd_, &status) != 0 || fchmod(fd_, status.st_mode & ~mode_t{S_IWGRP | S_IWOTH}) != 0)
    Fail("write");
}

void File::Publish(const std::filesystem::path& path) {
  if (rename(path_.c_str(), path.c_str()) != 0) Fail("write");
  temporary_ = false;
}

void File::Hide() {
  if (std::exchange(temporary_, false)) unlink(path_.c_str());
}

bool ReadUnlessRemoved(const std::filesystem::path& path,
                       const std::function<void(const File&)>& read) {
  try {
    read(File::OpenToRead(path));
    return true;
  } catch (const Error&) {
    if (std::filesystem::exists(path)) throw;
    return false;
  }
}

void WriteFile(const std::filesystem::path& path, std::string_view bytes, std::string_view remedy) {
  File file = File::CreateOutput(path, remedy);
  file.Write(0, bytes);
  file.Publish(path);
}

std::string ReadFile(const std::filesystem::path& path, uint64_t max_bytes) {
  const File file = File::OpenToRead(path);
  if (file.Size() > max_bytes)
    throw Error(fmt::format("{} is past the limit of {}", Show(path), Size(max_bytes)));
  std::string bytes;
  file.Read(0, file.Size(), bytes);
  return bytes;
}

}  // namespace libprof
