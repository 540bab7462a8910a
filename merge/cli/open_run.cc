// What the commands that read one run share.

#include "collector/local_buffers.h"
#include "merge/cli/commands.h"
#include "merge/cli/console.h"
#include "merge/exec/mpi_processes.h"
#include "merge/history/store.h"
#include "merge/read/locate.h"
#include "proto/settings.h"

namespace libprof {

std::vector<std::filesystem::path> FindRun(const std::vector<std::string>& arguments) {
  namespace fs = std::filesystem;
  const fs::path logs = kDirSetting.Read();
  std::vector<fs::path> places(arguments.begin(), arguments.end());
  for (fs::path& place : places) {
    std::error_code error;
    if (place.empty() || fs::exists(place, error) ||
        fs::exists(logs / kRunsFolder / place, error) || !fs::is_directory(logs, error)) {
      continue;
    }
    std::vector<std::string> of_other_runs;
    const std::string name = place;
    for (const Record& record : ReadStore({logs}, of_other_runs)) {
      if (record.name == name) place = record.folder;
    }
  }
  CollectLocalBuffers();
  return LocateRun(places);
}

ReadOptions& CommandReadOptions() {
  static ReadOptions options{.show_progress = ShowProgress};
  return options;
}

std::unique_ptr<Processes> JoinLaunch() {
  std::vector<std::string> warnings;
  std::unique_ptr<Processes> processes = JoinProcesses(warnings);
  PrintWarnings(warnings);
  return processes;
}

Session OpenRun(const std::vector<std::string>& arguments, Processes& processes) {
  return {processes.index() == 0 ? FindRun(arguments) : std::vector<std::filesystem::path>(),
          CommandReadOptions(), processes};
}

}  // namespace libprof
