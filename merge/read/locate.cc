#include "merge/read/locate.h"

#include <fmt/format.h>

#include <algorithm>
#include <chrono>
#include <set>

#include "merge/base/error.h"
#include "merge/base/file.h"
#include "merge/read/process_message.h"
#include "merge/read/removed_traces.h"
#include "proto/format.h"
#include "proto/framing.h"
#include "proto/note_text.h"
#include "proto/settings.h"

namespace libprof {
namespace {

namespace fs = std::filesystem;

constexpr std::string_view kHowToProfile =
    "Profile a program first (`prof run -- mpirun ...`), or name a run's folder or its log "
    "directory.";

uint64_t ModifiedUnixNs(const fs::path& folder) {
  const auto modified = std::chrono::file_clock::to_sys(fs::last_write_time(folder));
  return static_cast<uint64_t>(std::chrono::nanoseconds(modified.time_since_epoch()).count());
}

// Copying changes a folder's times, so they count only where no trace can be read.
uint64_t StartUnixNs(const fs::path& folder) {
  const std::optional<ProcessInfo> process = PeekRun(folder);
  return process ? process->start_unix_ns : ModifiedUnixNs(folder);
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

// A folder that exists.
fs::path Resolve(fs::path path) {
  if (path.empty()) path = kDirSetting.Read();
  if (!fs::exists(path)) {
    // The bare name of a run, as `prof report` and XProf show it.
    fs::path named = fs::path(kDirSetting.Read()) / kRunsFolder / path;
    if (path != path.filename() || !fs::is_directory(named)) {
      const bool has_runs = path == path.filename() && fs::is_directory(named.parent_path());
      throw Error(fmt::format(
          "{} does not exist.\n{}", Show(path),
          has_runs ? "`prof runs` lists the names and ids of the runs." : kHowToProfile));
    }
    path = named;
  }
  if (!fs::is_directory(path)) RefuseFile(path);
  RefuseIfTracesRemoved(path);
  return path;
}

bool IsRunFolder(const fs::path& path) { return !TraceFiles(path).empty(); }

fs::path NewestRun(const fs::path& log_directory) {
  std::pair<uint64_t, fs::path> newest{0, log_directory};
  std::vector<fs::path> summarised;
  for (const fs::path& run : RunFolders(log_directory)) {
    if (fs::exists(run / kSummaryFile) && !IsRunFolder(run)) {
      summarised.push_back(run);
    } else {
      newest = std::max(newest, {StartUnixNs(run), run});
    }
  }
  // An older run must not pass for the newest because that one has lost its traces. A run begins
  // before its folder's last change, which spares reading most of the summaries.
  for (const fs::path& run : summarised) {
    if (ModifiedUnixNs(run) < newest.first) continue;
    if (const std::optional<uint64_t> start_ns = StartInSummary(run))
      newest = std::max(newest, {*start_ns, run});
  }
  RefuseIfTracesRemoved(newest.second);
  if (!IsRunFolder(newest.second)) {
    if (const std::error_code error = UnwrittenCause(newest.second)) {
      throw Error(fmt::format("{} holds no trace.\nIts ranks could not write one: {}",
                              Show(newest.second), WhyUnwritten(error)));
    }
    throw Error(fmt::format("{} holds no trace.\n{}", Show(newest.second), kHowToProfile));
  }
  return newest.second;
}

// The part of `anchor`'s launch that is in `place`. Launchers reuse their ids, so of several it is
// the one that began at the most similar time.
fs::path SameLaunch(const fs::path& place, const fs::path& anchor) {
  const bool named = IsRunFolder(place);
  const std::optional<ProcessInfo> wanted = PeekRun(anchor);
  // Loading will say what is wrong with traces that cannot be read.
  if (!wanted || (named && !PeekRun(place))) return named ? place : NewestRun(place);

  std::optional<std::pair<uint64_t, fs::path>> nearest;
  for (const fs::path& folder : named ? std::vector{place} : RunFolders(place)) {
    const std::optional<ProcessInfo> process = PeekRun(folder);
    if (!process || process->launch_id != wanted->launch_id) continue;
    const auto [early, late] = std::minmax(process->start_unix_ns, wanted->start_unix_ns);
    if (!nearest || late - early < nearest->first) nearest = {late - early, folder};
  }
  if (!nearest) {
    throw Error(
        fmt::format("{} holds nothing of the launch in {}.\nSeveral RUN arguments are the parts of "
                    "one launch. Leave it out, or name the folder of the run that you mean.",
                    Show(place), Show(anchor)));
  }
  return nearest->second;
}

}  // namespace

bool IsTraceName(const fs::path& path) {
  const std::string name = path.filename();
  return name.starts_with(kRankPrefix) && name.ends_with(kTraceSuffix);
}

std::vector<fs::path> LocateRun(const std::vector<fs::path>& arguments) {
  std::vector<fs::path> places(std::max<size_t>(arguments.size(), 1));
  std::ranges::copy(arguments, places.begin());
  std::ranges::transform(places, places.begin(), Resolve);
  const auto named = std::ranges::find_if(places, IsRunFolder);
  const fs::path anchor = named != places.end() ? *named : NewestRun(places.front());
  if (places.size() == 1) return {anchor};

  std::vector<fs::path> folders;
  std::set<fs::path> seen;
  for (const fs::path& place : places) {
    fs::path folder = SameLaunch(place, anchor);
    if (seen.insert(fs::canonical(folder)).second) folders.push_back(std::move(folder));
  }
  return folders;
}

std::optional<ProcessInfo> PeekRun(const fs::path& folder) {
  if (IsBeingPruned(folder)) return std::nullopt;
  std::error_code error;
  for (const fs::directory_entry& entry : fs::directory_iterator(folder, error)) {
    if (!IsTraceName(entry)) continue;
    if (std::optional<ProcessInfo> process = PeekProcess(entry)) return process;
  }
  return std::nullopt;
}

std::vector<fs::path> RunFolders(const fs::path& log_directory) {
  fs::path runs = log_directory / kRunsFolder;
  if (!fs::exists(runs) && fs::weakly_canonical(log_directory).filename() == kRunsFolder) {
    runs = log_directory;
  }
  std::vector<fs::path> folders;
  if (!fs::is_directory(runs)) return folders;
  for (const fs::directory_entry& run : fs::directory_iterator(runs)) {
    if (run.is_directory()) folders.push_back(run);
  }
  return folders;
}

std::error_code UnwrittenCause(const fs::path& run_folder) {
  std::error_code ignored;
  const fs::path link = LaunchLink(fs::canonical(run_folder, ignored), kUnwrittenTopic);
  const auto number = ParseNumber(fs::read_symlink(link, ignored).string(), 1, 4095);
  return {static_cast<int>(number.value_or(0)), std::generic_category()};
}

fs::path LogDirectoryOf(const fs::path& run_folder) {
  const fs::path parent = fs::canonical(run_folder).parent_path();
  return parent.filename() == kRunsFolder ? parent.parent_path() : fs::canonical(run_folder);
}

uint64_t TraceBytes(const fs::path& run_folder) {
  uint64_t bytes = 0;
  for (const fs::directory_entry& entry : fs::directory_iterator(run_folder)) {
    std::error_code gone;
    const uint64_t size = entry.path().extension() == ".pb" ? entry.file_size(gone) : 0;
    if (!gone) bytes += size;
  }
  return bytes;
}

std::vector<fs::path> TraceFiles(const fs::path& run_folder) {
  std::vector<fs::path> files;
  if (IsBeingPruned(run_folder)) return files;
  for (const fs::directory_entry& entry : fs::directory_iterator(run_folder)) {
    if (IsTraceName(entry)) files.push_back(entry);
  }
  std::ranges::sort(files);
  return files;
}

}  // namespace libprof
