#include "collector/process_trace.h"

#include <fmt/format.h>
#include <unistd.h>

#include <algorithm>
#include <system_error>

#include "collector/clock.h"
#include "collector/host.h"
#include "collector/log.h"
#include "collector/run_folder.h"
#include "proto/settings.h"
#include "proto/text.h"

namespace libprof {
namespace {

void WarnOfBadSettings() {
  for (const Setting* setting : kSettings) {
    const std::vector<std::string> choices = setting->Choices();
    const std::string value = setting->Read();
    if (choices.empty() || std::ranges::find(choices, value) != choices.end()) continue;
    log::Warn(fmt::format("{}={} is not one of {}; using {}", setting->variable, ShellWord(value),
                          fmt::join(choices, ", "), setting->fallback));
  }
}

}  // namespace

ProcessInfo DescribeProcess() {
  Clock::Choose();
  ProcessInfo process;
  process.id = RandomId();
  process.host = HostName();
  process.pid = static_cast<uint32_t>(getpid());
  process.command = CommandOf(getpid());
  process.clock_domain = Clock::Domain();
  process.start = Clock::ReadPoint();
  process.start_unix_ns = Clock::UnixNs();
  return process;
}

std::unique_ptr<TraceFile> StartTrace(ProcessInfo& process) {
  const std::string directory = kDirSetting.Read();
  try {
    // Absolute, because the program may change its working directory.
    JoinedRun run = JoinRun(std::filesystem::absolute(directory), process);
    if (run.founded) {
      WarnOfBadSettings();
      log::Info(fmt::format("tracing to {}; next: `prof report`, or `prof view` for the timeline",
                            ShellWord(run.folder.lexically_normal().string())));
    }
    log::Debug(fmt::format("rank {} of {} on {}: {}; clock: {}", process.rank, process.world_size,
                           process.host, process.mpi_library, process.clock_domain));
    return std::move(run.file);
  } catch (const std::system_error& error) {
    log::WarnOnce(fmt::format(
        "rank {} is not traced: cannot write to {}: {}. Set LIBPROF_DIR to a folder that it can.",
        process.rank, ShellWord(directory), error.code().message()));
    return nullptr;
  }
}

}  // namespace libprof
