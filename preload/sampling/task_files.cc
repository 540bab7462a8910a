#include "preload/sampling/task_files.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <algorithm>
#include <bitset>
#include <charconv>
#include <cstring>
#include <filesystem>

#include "collector/own_memory.h"
#include "collector/proc_stat.h"

namespace libprof::sampling {
namespace {

constexpr size_t kMaxPathBytes = 1024;

// The first argument of each is a descriptor, and of the others a folder and a path.
constexpr auto kCallsOnDescriptors = std::to_array<int64_t>(
    {SYS_read,      SYS_write,     SYS_pread64,    SYS_pwrite64,        SYS_readv,
     SYS_writev,    SYS_preadv,    SYS_pwritev,    SYS_preadv2,         SYS_pwritev2,
     SYS_fsync,     SYS_fdatasync, SYS_syncfs,     SYS_sync_file_range, SYS_ftruncate,
     SYS_fallocate, SYS_fstat,     SYS_lseek,      SYS_flock,           SYS_fcntl,
     SYS_sendfile,  SYS_readahead, SYS_getdents64, SYS_copy_file_range, SYS_close});
constexpr auto kCallsInFolders =
    std::to_array<int64_t>({SYS_openat, SYS_newfstatat, SYS_statx, SYS_unlinkat, SYS_mkdirat,
                            SYS_renameat2, SYS_faccessat, SYS_readlinkat});
#if defined(__x86_64__)
constexpr auto kCallsOnPaths = std::to_array<int64_t>(
    {SYS_open, SYS_creat, SYS_stat, SYS_lstat, SYS_unlink, SYS_mkdir, SYS_rename, SYS_access});
#else
constexpr std::array<int64_t, 0> kCallsOnPaths{};
#endif

std::string UnlessSpecial(const std::string& path) {
  const bool is_special = !path.starts_with('/') ||
                          (path.starts_with("/dev/") && !path.starts_with("/dev/shm/")) ||
                          path.starts_with("/proc/") || path.starts_with("/sys/");
  return is_special ? "" : path;
}

std::string ReadLink(const std::string& link) {
  std::array<char, kMaxPathBytes> path{};
  syscall(SYS_readlinkat, AT_FDCWD, link.c_str(), path.data(), path.size() - 1);
  return path.data();
}

// `folder` is the link to where a relative one starts.
std::string PathAt(uintptr_t address, const std::string& folder) {
  std::array<char, kMaxPathBytes> path{};
  ReadOwnMemory(address, path.data(), path.size() - 1);
  const std::filesystem::path whole = std::filesystem::path(ReadLink(folder)) / path.data();
  return UnlessSpecial(path[0] != 0 ? whole.lexically_normal() : whole.parent_path());
}

}  // namespace

Task::Task(pid_t thread)
    : thread_(thread),
      folder_("/proc/self/task/" + std::to_string(thread) + "/"),
      schedstat_(folder_ + "schedstat"),
      syscall_(folder_ + "syscall"),
      stat_(folder_ + "stat") {}

int64_t Task::QueuedNs() noexcept {
  std::array<char, 96> buffer{};
  const std::string_view text = schedstat_.Read(buffer);
  int64_t ns = 0;
  std::from_chars(text.begin() + (text.find(' ') + 1), text.end(), ns);
  return ns;
}

std::optional<Sleep> Task::ReadSleep() noexcept {
  std::array<char, 256> buffer{};
  const std::string_view text = syscall_.Read(std::span(buffer).first(buffer.size() - 1));
  if (text.starts_with("running")) return std::nullopt;
  Sleep sleep;
  if (text.empty()) {
    // As for a process that may not be dumped.
    std::array<char, 1024> fields{};
    const std::optional<ProcStat> stat = ParseProcStat(stat_.Read(fields));
    return stat && stat->state == 'R' ? std::nullopt : std::optional(sleep);
  }
  char* next = buffer.data();
  sleep.call = std::strtol(next, &next, 10);
  for (uint64_t& argument : std::span(sleep.arguments).first(sleep.call >= 0 ? 6 : 0))
    argument = std::strtoull(next, &next, 16);
  sleep.stack_pointer = std::strtoull(next, &next, 16);
  sleep.program_counter = std::strtoull(next, &next, 16);
  return sleep;
}

// Its link is read, and not the file's status, which a server that hangs would hold up.
std::string Task::FileOf(int descriptor) const {
  return UnlessSpecial(ReadLink(LinkOf(descriptor)));
}

std::string Task::LinkOf(int descriptor) const {
  return folder_ + (descriptor == AT_FDCWD ? "cwd" : "fd/" + std::to_string(descriptor));
}

std::string Task::FileOf(const Sleep& sleep) const {
  const auto is_among = [&](const auto& calls) {
    return std::ranges::count(calls, sleep.call) != 0;
  };
  if (is_among(kCallsInFolders))
    return PathAt(sleep.arguments[1], LinkOf(static_cast<int>(sleep.arguments[0])));
  if (is_among(kCallsOnPaths)) return PathAt(sleep.arguments[0], LinkOf(AT_FDCWD));
  if (!is_among(kCallsOnDescriptors)) return "";
  // Its descriptor is gone by the time that a network file system writes the file out.
  return sleep.call == SYS_close ? "(a file being closed)"
                                 : FileOf(static_cast<int>(sleep.arguments[0]));
}

std::string Task::AllowedCpus() const {
  std::bitset<8192> cpus;
  const long bytes = syscall(SYS_sched_getaffinity, thread_, sizeof cpus, &cpus);
  const size_t count = 8 * static_cast<size_t>(std::max(bytes, 0L));
  std::string text;
  for (size_t first = 0; first < count; ++first) {
    if (!cpus[first]) continue;
    size_t last = first;
    while (last + 1 < count && cpus[last + 1]) ++last;
    text += (text.empty() ? "" : ",") + std::to_string(first) +
            (last != first ? "-" + std::to_string(last) : "");
    first = last;
  }
  return text.substr(0, kMaxPathBytes);
}

}  // namespace libprof::sampling
