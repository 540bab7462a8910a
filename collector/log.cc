#include "collector/log.h"

#include <spdlog/logger.h>
#include <spdlog/sinks/base_sink.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <unistd.h>

#include <atomic>
#include <csignal>
#include <mutex>

#include "collector/descriptors.h"
#include "collector/guards.h"
#include "proto/settings.h"
#include "proto/text.h"

namespace libprof::log {
namespace {

// A closed pipe or a file size limit on standard error must not kill a program that would never
// have written there.
void WriteWithoutSignals(std::string_view line) {
  sigset_t quiet;
  sigemptyset(&quiet);
  sigaddset(&quiet, SIGPIPE);
  sigaddset(&quiet, SIGXFSZ);
  sigset_t before;
  pthread_sigmask(SIG_BLOCK, &quiet, &before);
  sigset_t pending;
  sigpending(&pending);
  if (write(STDERR_FILENO, line.data(), line.size()) < 0 && (errno == EPIPE || errno == EFBIG)) {
    const int raised = errno == EPIPE ? SIGPIPE : SIGXFSZ;
    sigemptyset(&quiet);
    sigaddset(&quiet, raised);
    const timespec now{};
    if (sigismember(&pending, raised) == 0) sigtimedwait(&quiet, nullptr, &now);
  }
  pthread_sigmask(SIG_SETMASK, &before, nullptr);
}

// One write a line, so that ranks do not interleave, and none through the program's stdio.
class StandardErrorSink final : public spdlog::sinks::base_sink<std::mutex> {
 protected:
  void sink_it_(const spdlog::details::log_msg& message) override {
    const char* prefix = message.level == spdlog::level::warn ? "libprof: warning: " : "libprof: ";
    WriteWithoutSignals(prefix + Printable({message.payload.data(), message.payload.size()}) +
                        "\n");
  }
  void flush_() override {}
};

spdlog::logger* MakeLogger() {
  auto* logger = new spdlog::logger("libprof", std::make_shared<StandardErrorSink>());
  const std::string name = kLogSetting.Read();
  // spdlog takes every unknown name for "off".
  const spdlog::level::level_enum level = spdlog::level::from_str(name);
  logger->set_level(level == spdlog::level::off && name != "off" ? spdlog::level::info : level);
  return logger;
}

void Write(spdlog::level::level_enum level, std::string_view message) noexcept {
  const IoGuard io_guard;
  try {
    // Never destroyed: programs call MPI from static destructors.
    static spdlog::logger* const logger = MakeLogger();
    logger->log(level, spdlog::string_view_t(message.data(), message.size()));
  } catch (const std::exception&) {
    WriteWithoutSignals("libprof: warning: out of memory\n");
  }
}

std::atomic_flag warned;

struct Job {
  uint64_t launch_id;
  std::string run_folder;
  const Job* earlier;  // So that a leak checker finds it.
};
std::atomic<const Job*> own_job = nullptr;

bool IsFirstOnHost() noexcept {
  // The first may not be among the listed ranks.
  if (std::getenv(kRanksSetting.variable) != nullptr) return true;
  for (const char* variable :
       {"LOCAL_RANK", "OMPI_COMM_WORLD_LOCAL_RANK", "MPI_LOCALRANKID", "SLURM_LOCALID"}) {
    if (const char* value = std::getenv(variable)) return std::string_view(value) == "0";
  }
  return true;
}

// An abstract socket's name needs no disk, and is free again when its holder ends. Nothing can
// connect to it.
bool ClaimOnHost(uint64_t launch_id, const char* topic) {
  sockaddr_un address{.sun_family = AF_UNIX};
  fmt::format_to_n(&address.sun_path[1], sizeof address.sun_path - 1, "libprof-{}-{:016x}-{}",
                   getuid(), launch_id, topic);
  const int claim = socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0);
  if (claim < 0) return true;
  const bool bound = bind(claim, reinterpret_cast<sockaddr*>(&address), sizeof address) == 0;
  const bool is_taken = !bound && errno == EADDRINUSE;
  if (bound) fcntl(claim, F_DUPFD_CLOEXEC, kLowestDescriptor);
  close(claim);
  return !is_taken;
}

bool WarnsForJob(const char* topic) noexcept {
  const IoGuard io_guard;
  const Job* job = own_job;
  if (job == nullptr) return IsFirstOnHost();
  try {
    if (!ClaimOnHost(job->launch_id, topic)) return false;
    return job->run_folder.empty() ||
           symlink("warned", LaunchLink(job->run_folder, topic).c_str()) == 0 || errno != EEXIST;
  } catch (const std::exception&) {
    return true;
  }
}

}  // namespace

void Debug(std::string_view message) noexcept { Write(spdlog::level::debug, message); }
void Info(std::string_view message) noexcept { Write(spdlog::level::info, message); }
void Warn(std::string_view message) noexcept { Write(spdlog::level::warn, message); }

void WarnOnce(std::string_view message) noexcept {
  Write(warned.test_and_set() ? spdlog::level::debug : spdlog::level::warn, message);
}

void WarnOnceInJob(std::string_view message) noexcept {
  Write(
      !warned.test_and_set() && WarnsForJob("warned") ? spdlog::level::warn : spdlog::level::debug,
      message);
}

void WarnInJob(const char* topic, std::string_view message) noexcept {
  Write(WarnsForJob(topic) ? spdlog::level::warn : spdlog::level::debug, message);
}

// An earlier one is never freed, since another thread may be using it. There are at most a few.
void ShareWarnings(uint64_t launch_id, const std::string& run_folder) {
  own_job = new Job{launch_id, run_folder, own_job};
}

}  // namespace libprof::log
