#include "collector/process_trace.h"

#include <fmt/format.h>
#include <unistd.h>

#include <system_error>

#include "collector/clock.h"
#include "collector/host.h"
#include "collector/log.h"
#include "collector/provenance.h"
#include "collector/setting_mistakes.h"
#include "proto/note_text.h"
#include "proto/settings.h"
#include "proto/text.h"

namespace libprof {
namespace {

std::string Absolute(const std::string& path) {
  std::error_code error;
  const std::string absolute = std::filesystem::absolute(path, error);
  return error ? path : absolute;
}

uint64_t NsOf(const Setting& setting) {
  return static_cast<uint64_t>(ParseNs(setting.Checked()).value_or(0));
}

uint64_t StopNs() { return WindowMistake().empty() ? NsOf(kStopSetting) : 0; }

// A rank's child may start in another folder than the one from which the rank has found the run.
std::string LogDirectory(const ProcessInfo& process) {
  const std::filesystem::path named = kDirSetting.Read();
  pid_t pid = getpid();
  for (uint32_t left = named.is_relative() ? process.ancestors : 0; left != 0; --left) {
    const std::filesystem::path theirs = WorkingDirectoryOf(pid = ParentOf(pid)) / named;
    if (theirs.is_absolute() && HasLaunch(theirs, process.launch_id)) return theirs;
  }
  return Absolute(named);
}

bool IsListed(const ProcessInfo& process) {
  const RankList list = RankList::Parse(process.traced_ranks).value_or(RankList());
  if (process.rank == 0 && process.UsesMpi() && list.CountBelow(process.world_size) == 0) {
    log::WarnOnce(fmt::format("nothing is traced: LIBPROF_RANKS={} names none of ranks 0 to {}.",
                              process.traced_ranks, process.world_size - 1));
  }
  return list.Has(process.rank);
}

}  // namespace

TraceOptions OptionsOf(const ProcessInfo& process) {
  const uint64_t origin_ns = process.start.monotonic_ns;
  const std::string folder = kBufferDirSetting.Read();
  return {.buffer_folder = folder != kBufferDirSetting.fallback ? Absolute(folder) : "",
          .flush_ns = NsOf(kFlushSetting),
          .start_ns = NsOf(kStartSetting) != 0 ? origin_ns + NsOf(kStartSetting) : 0,
          .stop_ns = StopNs() != 0 ? origin_ns + StopNs() : Window::kNever};
}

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
  process.age_ns = AgeNs();
  if (RankList::Parse(kRanksSetting.Read())) process.traced_ranks = kRanksSetting.Read();
  process.has_window = NsOf(kStartSetting) != 0 || StopNs() != 0;
  process.size_limit = ParseBytes(kLimitSetting.Checked()).value_or(0);
  process.summary_mode = kModeSetting.Read() == "summary";
  process.keeps_secrets = kSecretsSetting.Read() == "1";
  AddLabels(process);
  return process;
}

std::optional<JoinedRun> PlaceTrace(ProcessInfo& process,
                                    const std::optional<LaunchIdentity>& identity,
                                    std::unique_ptr<TraceFile>& file) {
  // Absolute, and read once, because the program may change its working directory.
  static const std::string& directory = *new std::string(LogDirectory(process));
  if (!file && !IsListed(process)) return std::nullopt;
  if (process.rank == 0 || !process.traced_ranks.empty()) {
    AddCheckout(Absolute("."), process);
    AddLibraries(ReadSmallFile("/proc/self/maps", size_t{1} << 20), process);
  }
  log::ShareWarnings(process.launch_id, "");
  std::filesystem::path folder;
  try {
    const JoinedRun run = JoinRun(directory, process, identity, [&](const std::string& stem) {
      folder = std::filesystem::path(stem).parent_path();
      log::ShareWarnings(process.launch_id, folder);
      if (file) return file->MoveTo(stem, process);
      file = std::make_unique<TraceFile>(stem, process, OptionsOf(process));
    });
    if (run.founded) {
      if (const std::string mistakes = SettingMistakes(); !mistakes.empty()) log::Warn(mistakes);
      log::Info(fmt::format("tracing to {}; next: `prof report`, or `prof view` for the timeline",
                            ShellWord(run.folder.lexically_normal().string())));
    }
    log::Debug(fmt::format("rank {} of {} on {}: {}; clock: {}", process.rank, process.world_size,
                           process.host, process.mpi_library, process.clock_domain));
    return run;
  } catch (const PlantedLink& planted) {
    log::WarnOnceInJob(fmt::format(
        "not tracing: {} is another user's link. Set LIBPROF_DIR to a folder of your own.",
        ShellWord(planted.what())));
    return std::nullopt;
  } catch (const std::system_error& error) {
    if (std::error_code ignored; !folder.empty()) {
      std::filesystem::create_symlink(std::to_string(error.code().value()),
                                      LaunchLink(folder, kUnwrittenTopic), ignored);
    }
    // Only a lack of descriptors is this process's own.
    (error.code() == std::errc::too_many_files_open ? log::WarnOnce : log::WarnOnceInJob)(
        fmt::format("not tracing: rank {} on {} cannot write to {}: {}", process.rank, process.host,
                    ShellWord(directory), WhyUnwritten(error.code())));
    return std::nullopt;
  }
}

}  // namespace libprof
