#include "merge/read/locate.h"

#include <fmt/format.h>

#include <algorithm>
#include <chrono>

#include "merge/base/error.h"
#include "merge/base/file.h"
#include "merge/read/rank_index.h"
#include "proto/format.h"
#include "proto/framing.h"
#include "proto/settings.h"

namespace libprof {
namespace {

namespace fs = std::filesystem;

constexpr std::string_view kHowToProfile =
    "Profile a program first (`prof run -- mpirun ...`), or name a run's folder or its log "
    "directory.";

bool IsTraceName(const fs::path& path) {
  const std::string name = path.filename();
  return name.starts_with(kRankPrefix) && name.ends_with(kTraceSuffix);
}

// Copying changes a folder's times, so they count only where no trace can be read.
uint64_t StartUnixNs(const fs::path& folder) {
  std::error_code error;
  for (const fs::directory_entry& entry : fs::directory_iterator(folder, error)) {
    if (!IsTraceName(entry)) continue;
    if (const std::optional<ProcessInfo> process = PeekProcess(entry))
      return process->start_unix_ns;
  }
  const auto modified = std::chrono::file_clock::to_sys(fs::last_write_time(folder));
  return static_cast<uint64_t>(std::chrono::nanoseconds(modified.time_since_epoch()).count());
}

[[noreturn]] void RefuseFile(const fs::path& path) {
  std::string header;
  if (fs::is_regular_file(path)) File::OpenToRead(path).Read(0, kFileHeaderBytes, header);
  if (ParseFileHeader(header)) {
    throw Error(fmt::format("{} is one rank's trace.\nName the run's folder: {}", Show(path),
                            Show(fs::absolute(path).parent_path())));
  }
  throw Error(fmt::format("{} is not a libprof trace.\nName a run's folder or its log directory.",
                          Show(path)));
}

}  // namespace

fs::path LocateRun(const fs::path& argument) {
  fs::path path = argument.empty() ? fs::path(kDirSetting.Read()) : argument;
  if (!fs::exists(path)) {
    // The bare name of a run, as `prof report` and XProf show it.
    fs::path named = fs::path(kDirSetting.Read()) / kRunsFolder / path;
    if (path != path.filename() || !fs::is_directory(named)) {
      throw Error(fmt::format("{} does not exist.\n{}", Show(path), kHowToProfile));
    }
    path = named;
  }
  if (!fs::is_directory(path)) RefuseFile(path);
  if (!TraceFiles(path).empty()) return path;

  const fs::path runs =
      fs::canonical(path).filename() == kRunsFolder && !fs::exists(path / kRunsFolder)
          ? path
          : path / kRunsFolder;
  std::pair<uint64_t, fs::path> newest{0, path};
  if (fs::is_directory(runs)) {
    for (const fs::directory_entry& run : fs::directory_iterator(runs)) {
      if (run.is_directory()) newest = std::max(newest, {StartUnixNs(run), run.path()});
    }
  }
  if (TraceFiles(newest.second).empty()) {
    throw Error(fmt::format("{} holds no trace.\n{}", Show(newest.second), kHowToProfile));
  }
  return newest.second;
}

fs::path LogDirectoryOf(const fs::path& run_folder) {
  const fs::path parent = fs::canonical(run_folder).parent_path();
  return parent.filename() == kRunsFolder ? parent.parent_path() : fs::canonical(run_folder);
}

std::vector<fs::path> TraceFiles(const fs::path& run_folder) {
  std::vector<fs::path> files;
  for (const fs::directory_entry& entry : fs::directory_iterator(run_folder)) {
    if (IsTraceName(entry)) files.push_back(entry);
  }
  std::ranges::sort(files);
  return files;
}

}  // namespace libprof
