#include "merge/doctor/child.h"

#include <fmt/format.h>
#include <sys/wait.h>
#include <unistd.h>

#include <array>
#include <cstring>

#include "merge/base/error.h"
#include "merge/base/programs.h"
#include "merge/doctor/library.h"
#include "merge/doctor/workload.h"
#include "proto/settings.h"

namespace libprof::doctor {
namespace {

// Starting CUDA and NCCL on a cold node can take a minute.
constexpr unsigned kTimeoutSeconds = 180;

int Answer(const std::function<std::string()>& work) {
  int status = 0;
  std::string text;
  try {
    text = work();
  } catch (const std::exception& error) {
    text = error.what();
    status = 1;
  }
  // After anything that the libraries have printed.
  std::fflush(stdout);
  text.insert(0, 1, '\0');
  return write(STDOUT_FILENO, text.data(), text.size()) < 0 ? 1 : status;
}

// As the driver would, which is enough to start a trace.
std::string Wake() {
  Library("libprof.so", RTLD_DEFAULT).Call("InitializeInjection");
  return "";
}

}  // namespace

Outcome Isolated(const std::function<std::string()>& work) {
  std::array<int, 2> ends{};
  std::fflush(stdout);
  const pid_t child = pipe(ends.data()) == 0 ? fork() : -1;
  if (child < 0) {
    throw Error(fmt::format("cannot start a process: {}.\nCheck your limits with `ulimit -a`.",
                            std::strerror(errno)));
  }
  if (child == 0) {
    dup2(ends[1], STDOUT_FILENO);
    for (const int end : ends) close(end);
    alarm(kTimeoutSeconds);
    _exit(Answer(work));
  }
  close(ends[1]);
  std::string text;
  std::array<char, 1024> block{};
  for (ssize_t got = 0; (got = read(ends[0], block.data(), block.size())) > 0;) {
    text.append(block.data(), static_cast<size_t>(got));
  }
  close(ends[0]);
  int status = 0;
  waitpid(child, &status, 0);
  if (!WIFSIGNALED(status)) return {status == 0, text.substr(text.rfind('\0') + 1)};
  if (WTERMSIG(status) == SIGALRM) return {false, fmt::format("it hung for {} s", kTimeoutSeconds)};
  return {false, fmt::format("it crashed: {}", strsignal(WTERMSIG(status)))};
}

int RunAsChild(const std::vector<std::string>& words) {
  return Answer(words.back() == "gpu" ? RunWorkload : Wake);
}

TrialRun::TrialRun(const std::string& task, const std::map<std::string, std::string>& settings) {
  std::string name = std::filesystem::temp_directory_path() / "prof-doctor-XXXXXX";
  if (mkdtemp(name.data()) == nullptr) {
    throw Error(fmt::format("cannot make {}: {}.\nSet TMPDIR to a folder with room.", Show(name),
                            std::strerror(errno)));
  }
  folder_ = name;
  outcome_ = Isolated([&]() -> std::string {
    setenv(kDirSetting.variable, folder_.c_str(), 1);
    setenv(kLogSetting.variable, "off", 1);
    for (const auto& [variable, value] : settings) setenv(variable.c_str(), value.c_str(), 1);
    Preload();
    throw Error(std::strerror(Become({"/proc/self/exe", std::string(kChildCommand), task})));
  });
}

TrialRun::~TrialRun() {
  std::error_code ignored;
  std::filesystem::remove_all(folder_, ignored);
}

}  // namespace libprof::doctor
