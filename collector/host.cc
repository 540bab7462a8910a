#include "collector/host.h"

#include <fcntl.h>
#include <sys/random.h>
#include <sys/utsname.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <chrono>
#include <cstdlib>
#include <filesystem>
#include <optional>

#include "collector/clock.h"
#include "collector/kernel_file.h"
#include "collector/proc_stat.h"
#include "proto/hash.h"
#include "proto/usage.h"

namespace libprof {
namespace {

// /proc may belong to another pid namespace, where only "self" finds this process.
std::string ProcPath(pid_t pid, const char* name) {
  return "/proc/" + (pid == getpid() ? "self" : std::to_string(pid)) + "/" + name;
}

std::string ProcFile(pid_t pid, const char* name) { return ReadSmallFile(ProcPath(pid, name)); }

}  // namespace

std::string ReadSmallFile(const std::string& path, size_t max_bytes) {
  std::string text;
  const int fd = open(path.c_str(), O_RDONLY | O_CLOEXEC);
  if (fd < 0) return text;
  std::array<char, 1024> block{};
  while (text.size() < max_bytes) {
    const ssize_t got = read(fd, block.data(), block.size());
    if (got <= 0) break;
    text.append(block.data(), static_cast<size_t>(got));
  }
  close(fd);
  return text;
}

std::string Environment(const std::string& name) {
  const char* value = std::getenv(name.c_str());
  return value != nullptr ? value : "";
}

std::string HostName() {
  utsname names{};
  uname(&names);
  return names.nodename;
}

std::vector<pid_t> ListThreads() {
  std::vector<pid_t> threads;
  std::error_code error;
  for (std::filesystem::directory_iterator task("/proc/self/task", error), end; task != end;
       task.increment(error))
    threads.push_back(
        static_cast<pid_t>(std::strtol(task->path().filename().c_str(), nullptr, 10)));
  std::ranges::sort(threads);
  return threads;
}

std::string WorkingDirectoryOf(pid_t pid) {
  std::error_code ignored;
  return std::filesystem::read_symlink(ProcPath(pid, "cwd"), ignored);
}

std::vector<std::string> CommandOf(pid_t pid) {
  const std::string line = ProcFile(pid, "cmdline");
  std::vector<std::string> words;
  for (size_t at = 0; at < line.size(); at += words.back().size() + 1) {
    words.emplace_back(line.c_str() + at);
  }
  return words;
}

pid_t ParentOf(pid_t pid) {
  const uint64_t parent = NumberAfter("PPid:", ProcFile(pid, "status"));
  return parent != kNoReading ? static_cast<pid_t>(parent) : 0;
}

std::string InitialEnvironmentOf(pid_t pid, const std::string& name) {
  const std::string all = '\0' + ReadSmallFile(ProcPath(pid, "environ"), size_t{4} << 20);
  const size_t at = all.find('\0' + name + '=');
  return at != std::string::npos ? all.c_str() + at + name.size() + 2 : "";
}

std::string ProgramOf(pid_t pid) {
  std::error_code ignored;
  return std::filesystem::read_symlink(ProcPath(pid, "exe"), ignored);
}

uint64_t IdentityOf(pid_t pid) {
  const std::optional<ProcStat> stat = ParseProcStat(ProcFile(pid, "stat"));
  if (!stat) return RandomId();
  std::error_code ignored;
  const std::string place = ReadSmallFile("/proc/sys/kernel/random/boot_id") +
                            std::filesystem::read_symlink("/proc/self/ns/pid", ignored).string();
  return HashWords({HashBytes(place), static_cast<uint64_t>(pid), stat->start_ticks});
}

uint64_t AgeNs() {
  const std::optional<ProcStat> stat = ParseProcStat(ProcFile(getpid(), "stat"));
  const auto now_ns = static_cast<uint64_t>(ReadClockNs(CLOCK_BOOTTIME).value_or(0));
  return stat ? now_ns - std::min(stat->start_ticks * KernelTickNs(), now_ns) : 0;
}

uint64_t RandomId() noexcept {
  uint64_t id = 0;
  if (getrandom(&id, sizeof id, GRND_NONBLOCK) == sizeof id) return id;
  const auto now = std::chrono::system_clock::now().time_since_epoch().count();
  return HashWords({static_cast<uint64_t>(now), static_cast<uint64_t>(getpid())});
}

}  // namespace libprof
