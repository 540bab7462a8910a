#include "merge/history/run_files.h"

#include <fcntl.h>
#include <fmt/format.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <span>
#include <utility>

#include "merge/base/error.h"
#include "merge/read/locate.h"
#include "merge/read/removed_traces.h"
#include "merge/timeline/xprof_folder.h"
#include "proto/format.h"
#include "proto/usage.h"

namespace libprof {
namespace {

namespace fs = std::filesystem;

// Takes `prefix` and the digits after it from the front of `name`, if both are there.
bool TakeNumbered(std::string_view& name, std::string_view prefix) {
  if (!name.starts_with(prefix)) return false;
  const size_t end = std::min(name.find_first_not_of("0123456789", prefix.size()), name.size());
  if (end == prefix.size()) return false;
  name.remove_prefix(end);
  return true;
}

// Whole names only, since users keep such files as rank-0.log beside them.
bool IsNameOfProcessFile(std::string_view name) {
  if (!TakeNumbered(name, kRankPrefix)) return false;
  if (!TakeNumbered(name, ".world-")) TakeNumbered(name, ".process-");
  if (TakeNumbered(name, ".segment-")) return name == ".pb";
  if (TakeNumbered(name, ".collected-")) return name.empty();
  constexpr std::array kSuffixes{kTraceSuffix, kBuffersSuffix, kUsageSuffix, kGpusSuffix,
                                 kPoolsSuffix};
  return std::ranges::count(kSuffixes, name) != 0;
}

bool IsNameOfCache(std::string_view name) {
  return TakeNumbered(name, ".cache-") && name.starts_with('-');
}

uint64_t BytesUnder(const fs::path& folder) {
  uint64_t bytes = 0;
  std::error_code error;
  if (fs::is_symlink(folder, error)) return 0;
  for (fs::recursive_directory_iterator
           entry(folder, fs::directory_options::skip_permission_denied, error),
       end;
       entry != end; entry.increment(error)) {
    struct stat status {};
    if (lstat(entry->path().c_str(), &status) == 0 && S_ISREG(status.st_mode))
      bytes += static_cast<uint64_t>(status.st_size);
  }
  return bytes;
}

// Empty if nothing stands in the way. The mode is asked too, since root could write regardless.
std::string WhyUntouchable(int fd) {
  struct stat status {};
  if (fstat(fd, &status) != 0 || status.st_uid != geteuid()) return "belongs to another user";
  if ((status.st_mode & S_IWUSR) == 0 || faccessat(fd, ".", W_OK, 0) != 0) return "is read-only";
  return "";
}

// The log directory may be a link, since the user named it.
Folder OpenRunFolder(fs::path path) {
  if (!path.has_filename()) path = path.parent_path();
  path = fs::absolute(path);
  const fs::path parent = path.parent_path();
  if (parent.filename() != kRunsFolder) return {parent, path.filename()};
  return {parent.parent_path(), kRunsFolder / path.filename()};
}

}  // namespace

uint64_t BytesOfRun(const fs::path& run_folder) {
  std::error_code error;
  const fs::path folder = fs::canonical(run_folder, error);
  if (error || fs::is_symlink(run_folder, error)) return 0;
  const fs::path logs = LogDirectoryOf(folder);
  if (logs == folder) return BytesUnder(folder);
  return BytesUnder(folder) + BytesUnder(logs / kTimelinesFolder / folder.filename()) +
         BytesUnder(logs / kExportsFolder / folder.filename());
}

Folder::Folder(const fs::path& base, const fs::path& inside)
    : path_(base), fd_(open(base.c_str(), O_PATH | O_DIRECTORY | O_CLOEXEC)) {
  int error = errno;
  for (const fs::path& name : inside) {
    if (fd_ < 0) break;
    path_ /= name;
    const int next = openat(fd_, name.c_str(), O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);
    error = errno;
    close(std::exchange(fd_, next));
  }
  if (fd_ < 0) {
    std::error_code ignored;
    if (fs::is_symlink(path_, ignored)) throw Error(Show(path_) + " is a symbolic link");
    throw Error(
        fmt::format("cannot open {}: {}", Show(path_), std::generic_category().message(error)));
  }
  if (const std::string why = WhyUntouchable(fd_); !why.empty()) {
    close(fd_);
    throw Error("its folder " + why);
  }
}

Folder::~Folder() { close(fd_); }

bool Folder::Succeeded(int result, const std::string& name) const {
  if (result == 0 || errno == ENOENT) return result == 0;
  const std::string cause = std::generic_category().message(errno);
  throw Error(fmt::format("cannot remove {}: {}", Show(path_ / name), cause));
}

bool Folder::Remove(const std::string& name) const {
  return Succeeded(unlinkat(fd_, name.c_str(), 0), name);
}

bool Folder::Rename(const std::string& name, const std::string& new_name) const {
  return Succeeded(renameat(fd_, name.c_str(), fd_, new_name.c_str()), name);
}

void Folder::Sync(const std::string& name) const {
  const int file = openat(fd_, name.c_str(), O_RDONLY | O_NONBLOCK | O_CLOEXEC);
  // EINVAL: the file system has no such thing.
  const bool failed = file < 0 || (fsync(file) != 0 && errno != EINVAL);
  const std::string cause = std::generic_category().message(errno);
  if (file >= 0) close(file);
  if (failed) throw Error(fmt::format("cannot flush {} to disk: {}", Show(path_ / name), cause));
  fsync(fd_);
}

PrunableFiles::PrunableFiles(const fs::path& run_folder)
    : folder_(OpenRunFolder(run_folder)),
      log_directory_(LogDirectoryOf(run_folder)),
      timeline_folder_(kTimelinesFolder / fs::canonical(run_folder).filename()) {
  ListRun();
  try {
    ListTimelines();
  } catch (const std::runtime_error& error) {
    timelines_warning_ = fmt::format("the timelines in {} stay: {}.",
                                     Show(log_directory_ / timeline_folder_), error.what());
  }
}

void PrunableFiles::ListRun() {
  for (const fs::directory_entry& entry : fs::directory_iterator(folder_.path())) {
    const std::string name = entry.path().filename();
    struct stat status {};
    if (lstat(entry.path().c_str(), &status) != 0) continue;
    const bool is_ours = S_ISREG(status.st_mode) &&
                         (IsNameOfProcessFile(name) || IsNameOfCache(name) || name == kPruningFile);
    // A trace that stayed behind would be read as the whole run.
    if (IsTraceName(name) && !is_ours)
      throw Error(Show(name) + " is named like a trace, and is a link or not libprof's");
    if (IsTraceName(name) && status.st_uid != geteuid())
      throw Error("its traces belong to another user");
    if (is_ours) in_run_.push_back({name, static_cast<uint64_t>(status.st_size)});
  }
  // The mark of an earlier attempt comes first, as Remove expects.
  std::ranges::stable_sort(in_run_, {},
                           [](const Entry& entry) { return entry.name != kPruningFile; });
}

void PrunableFiles::ListTimelines() {
  std::error_code error;
  if (!fs::exists(log_directory_ / timeline_folder_, error)) return;
  const Folder folder(log_directory_, timeline_folder_);
  for (const fs::directory_entry& entry : fs::directory_iterator(folder.path(), error)) {
    const std::string name = entry.path().filename();
    struct stat status {};
    if (lstat(entry.path().c_str(), &status) == 0 && S_ISREG(status.st_mode) &&
        (IsXprofCache(name) || IsMergedTimeline(entry)))
      timelines_.push_back({name, static_cast<uint64_t>(status.st_size)});
  }
}

uint64_t PrunableFiles::bytes() const {
  uint64_t sum = 0;
  for (const Entry& entry : in_run_) sum += entry.bytes;
  for (const Entry& entry : timelines_) sum += entry.bytes;
  return sum;
}

void PrunableFiles::Remove(uint64_t& freed_bytes) const {
  folder_.Sync(std::string(kSummaryFile));
  if (!in_run_.empty()) {
    // The mark is one of the files, renamed, because a full disk has no room for a new one. If that
    // file has gone, another process has set the mark, and holds it until all of these are gone.
    const std::string mark(kPruningFile);
    folder_.Rename(in_run_.front().name, mark);
    for (const Entry& entry : std::span(in_run_).subspan(1)) {
      if (folder_.Remove(entry.name)) freed_bytes += entry.bytes;
    }
    if (folder_.Remove(mark)) freed_bytes += in_run_.front().bytes;
  }
  RemoveTimelines(freed_bytes);
}

void PrunableFiles::RemoveTimelines(uint64_t& freed_bytes) const {
  if (timelines_.empty()) return;
  const fs::path path = log_directory_ / timeline_folder_;
  try {
    const Folder folder(log_directory_, timeline_folder_);
    for (const Entry& entry : timelines_) {
      if (folder.Remove(entry.name)) freed_bytes += entry.bytes;
    }
  } catch (const Error&) {
    if (fs::exists(path)) throw;  // Otherwise another process has been quicker.
  }
  // XProf would list an empty folder as a run. It stays if the user has files in it.
  rmdir(path.c_str());
}

}  // namespace libprof
