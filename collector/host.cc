#include "collector/host.h"

#include <fcntl.h>
#include <sys/random.h>
#include <sys/utsname.h>
#include <unistd.h>

#include <array>
#include <chrono>
#include <cstdlib>

#include "proto/hash.h"

namespace libprof {
namespace {

// /proc may belong to another pid namespace, where only "self" finds this process.
std::string ProcFile(pid_t pid, const char* name) {
  return ReadSmallFile("/proc/" + (pid == getpid() ? "self" : std::to_string(pid)) + "/" + name);
}

}  // namespace

std::string ReadSmallFile(const std::string& path) {
  constexpr size_t kMaxBytes = size_t{64} << 10;
  std::string text;
  const int fd = open(path.c_str(), O_RDONLY | O_CLOEXEC);
  if (fd < 0) return text;
  std::array<char, 1024> block{};
  while (text.size() < kMaxBytes) {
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

std::vector<std::string> CommandOf(pid_t pid) {
  const std::string line = ProcFile(pid, "cmdline");
  std::vector<std::string> words;
  for (size_t at = 0; at < line.size(); at += words.back().size() + 1) {
    words.emplace_back(line.c_str() + at);
  }
  return words;
}

pid_t ParentOf(pid_t pid) {
  constexpr std::string_view kLabel = "\nPPid:";
  const std::string status = ProcFile(pid, "status");
  const size_t at = status.find(kLabel);
  if (at == std::string::npos) return 0;
  return static_cast<pid_t>(std::strtol(status.c_str() + at + kLabel.size(), nullptr, 10));
}

uint64_t RandomId() noexcept {
  uint64_t id = 0;
  if (getrandom(&id, sizeof id, GRND_NONBLOCK) == sizeof id) return id;
  const auto now = std::chrono::system_clock::now().time_since_epoch().count();
  return HashWords({static_cast<uint64_t>(now), static_cast<uint64_t>(getpid())});
}

}  // namespace libprof
