// `prof run`.

#include <fmt/format.h>

#include <cstdlib>
#include <random>

#include "collector/local_buffers.h"
#include "merge/base/error.h"
#include "merge/base/programs.h"
#include "merge/cli/child.h"
#include "merge/cli/command_monitor.h"
#include "merge/cli/commands.h"
#include "merge/cli/console.h"
#include "merge/cli/trace_watch.h"
#include "merge/history/store.h"
#include "merge/symbols/keep_names.h"
#include "proto/settings.h"

namespace libprof {
namespace {

namespace fs = std::filesystem;

// As shells have them.
constexpr int kCannotExecute = 126;
constexpr int kNotFound = 127;

// Now, rather than after the job has waited in a queue and run.
void PrepareLogDirectory() {
  const fs::path directory = fs::absolute(kDirSetting.Read());
  if (fs::exists(directory) && !fs::is_directory(directory)) {
    throw Error(
        fmt::format("{} is not a folder.\nName the log directory with --dir.", Show(directory)));
  }
  setenv(kDirSetting.variable, directory.c_str(), 1);
}

// Adds them to those of the variable. Returns what is wrong, if anything is.
std::string SetTags(const std::vector<std::string>& given) {
  std::optional<Tags> tags = ParseTags(kTagsSetting.Read());
  for (const std::string& text : given) {
    if (const auto tag = ParseTag(text); tag && tags) (*tags)[tag->first] = tag->second;
  }
  if (!tags || JoinTags(*tags).size() > kMaxTagsBytes) {
    return fmt::format("{} and --tag do not make {}", kTagsSetting.variable, kTagsSetting.form);
  }
  if (!tags->empty()) setenv(kTagsSetting.variable, JoinTags(*tags).c_str(), 1);
  return "";
}

// The status is the command's, whatever happens afterwards.
void Attempt(const std::function<void()>& work) {
  try {
    work();
  } catch (const std::exception& error) {
    PrintWarnings({fmt::format("cannot read what the command left: {}", error.what())});
  }
}

ChildEnd LaunchProfiled(const std::vector<std::string>& command, const std::string& invocation) {
  setenv(kInvocationVariable, invocation.c_str(), 1);
  const TraceWatch watch(kDirSetting.Read(), invocation);
  std::optional<CommandMonitor> monitor;
  ChildEnd end = RunChild(command, [&](pid_t pid) {
    if (!StartsJob(command) && kMonitorSetting.Read() != "off")
      monitor.emplace(pid, command, watch);
  });
  if (end.error != 0) return end;
  const bool monitored = monitor && monitor->End(end);
  const auto keep = [&] {
    PrintWarnings(watch.Warnings(command, end.status == 0, monitored));
    CollectLocalBuffers();
    for (const fs::path& run : watch.NewRuns()) KeepNames(run);
    for (const fs::path& run : watch.NewRuns(TraceWatch::Also::kMonitored)) {
      if (!end.was_told_to_end) KeepSummary(run);
    }
  };
  Attempt([&] {
    // Only this cannot be worked out later.
    for (const fs::path& run : watch.NewRuns(TraceWatch::Also::kMonitored)) {
      if (end.status != 0) MarkFailed(run);
    }
  });
  Attempt([&] { end.was_told_to_end |= RunUnlessTold([&] { Attempt(keep); }); });
  return end;
}

// The warm-ups, and then the repeats. Returns the end of the last that ran.
ChildEnd LaunchAll(const std::vector<std::string>& command) {
  const uint32_t warm_ups = ParseWarmUps(kWarmUpSetting.Read()).value_or(0);
  const uint32_t launches = warm_ups + ParseRepeats(kRepeatSetting.Read()).value_or(1);
  for (const Setting* setting : {&kWarmUpSetting, &kRepeatSetting}) unsetenv(setting->variable);
  std::random_device random;
  const std::string id = fmt::format("{:08x}{:08x}", random(), random());
  ChildEnd end;
  for (uint32_t launch = 0; launch < launches; ++launch) {
    if (launch != 0 && (end.error != 0 || end.status != 0 || end.was_told_to_end)) {
      if (end.error == 0)
        PrintMessage(fmt::format("stopped after launch {} of {}.", launch, launches));
      break;
    }
    if (launch == warm_ups) Preload();
    end = launch < warm_ups
              ? RunChild(command, [](pid_t /*pid*/) {})
              : LaunchProfiled(command, fmt::format("{}-{}", id, launch - warm_ups + 1));
  }
  return end;
}

}  // namespace

int RunCommand(const RunOptions& options) {
  for (const auto& [variable, value] : options.settings) {
    if (!value.empty()) setenv(variable.c_str(), value.c_str(), 1);
  }
  for (const std::string& mistake : {WindowMistake(), SetTags(options.tags)}) {
    if (mistake.empty()) continue;
    PrintMessage(mistake + ".");
    return kExitUsage;
  }
  PrepareLogDirectory();
  const ChildEnd end = LaunchAll(options.command);
  if (end.error != 0) {
    PrintMessage(fmt::format("cannot run {}: {}.\nCheck its name and your PATH.",
                             ShellWord(options.command[0]),
                             std::generic_category().message(end.error)));
    return end.error == ENOENT ? kNotFound : kCannotExecute;
  }
  return EndLike(end.status);
}

}  // namespace libprof
