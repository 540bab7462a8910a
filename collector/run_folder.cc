#include "collector/run_folder.h"

#include <fmt/format.h>

#include <algorithm>
#include <chrono>
#include <functional>
#include <system_error>

#include "proto/format.h"
#include "proto/hash.h"
#include "proto/planted_links.h"

namespace libprof {
namespace {

namespace fs = std::filesystem;

constexpr int kMaxLaunchesPerId = 100'000;
constexpr std::string_view kUnclaimedPrefix = "launch-";

bool FitsInName(char c) {
  return (c >= 'a' && c <= 'z') || (c >= 'A' && c <= 'Z') || (c >= '0' && c <= '9') || c == '_' ||
         c == '-';
}

// For example 20261225-015104-lmp-3fa2c1. The time is UTC: reading the zone would fix it for the
// rest of the program.
std::string NewRunName(const ProcessInfo& process) {
  namespace chrono = std::chrono;
  const chrono::sys_seconds now{chrono::seconds(process.start_unix_ns / 1'000'000'000)};
  const chrono::sys_days day = chrono::floor<chrono::days>(now);
  const chrono::year_month_day date(day);
  const chrono::hh_mm_ss time(now - day);

  std::string program = process.command.empty() ? "" : fs::path(process.command[0]).filename();
  program.resize(std::min<size_t>(program.size(), 32));
  std::ranges::replace_if(program, std::not_fn(FitsInName), '_');
  return fmt::format("{:04}{:02}{:02}-{:02}{:02}{:02}-{}-{:06x}", int{date.year()},
                     unsigned{date.month()}, unsigned{date.day()}, time.hours().count(),
                     time.minutes().count(), time.seconds().count(), program,
                     process.id & 0xffffff);
}

fs::path LinkOf(const fs::path& launches, uint64_t launch_id, int attempt) {
  return launches / fmt::format("{:016x}-{}", launch_id, attempt);
}

int LatestAttempt(const fs::path& launches, uint64_t launch_id) {
  int attempt = 0;
  while (fs::is_symlink(LinkOf(launches, launch_id, attempt + 1))) ++attempt;
  return attempt;
}

// Tries to create `link` with `name` as its text, which only one process can do. Returns the text
// that the link has afterwards. The link is never followed, and another process's text is accepted
// only if it is a plain name, which cannot lead out of runs/.
std::string Claim(const fs::path& link, const std::string& name, bool& won) {
  std::error_code error;
  fs::create_symlink(name, link, error);
  won = !error;
  if (won) return name;
  if (error == std::errc::file_exists) {
    std::string theirs = fs::read_symlink(link, error);
    if (!error && std::ranges::all_of(theirs, FitsInName)) return theirs;
  }
  // No links on this file system, or not one of ours: every process can still derive this name.
  return std::string(kUnclaimedPrefix) + link.filename().string();
}

// The first world of the process's size in which its rank is still free.
uint32_t NextWorld(const fs::path& launch_link, const fs::path& folder,
                   const ProcessInfo& process) {
  const std::string size = std::to_string(process.world_size);
  for (uint32_t world = 1;; ++world) {
    bool won = false;
    const std::string claimed =
        Claim(launch_link.string() + "-world-" + std::to_string(world), size, won);
    const bool fits = claimed == size || claimed.starts_with(kUnclaimedPrefix);
    if (fits && !fs::exists(folder / (RankStem(process.rank, world) + std::string(kTraceSuffix))))
      return world;
  }
}

bool ClaimRank(const fs::path& launch_link, ProcessInfo& process,
               const LaunchIdentity& launch_identity) {
  const auto text = [](uint64_t identity) { return fmt::format("{:016x}", identity); };
  bool won = false;
  const std::string claimed = Claim(launch_link.string() + "-rank-" + std::to_string(process.rank),
                                    text(launch_identity.family), won);
  if (const auto elder = std::ranges::find(launch_identity.elders, claimed, text);
      elder != launch_identity.elders.end()) {
    process.ancestors += static_cast<uint32_t>(elder - launch_identity.elders.begin()) + 1;
    return true;
  }
  return claimed == text(launch_identity.family) || claimed.starts_with(kUnclaimedPrefix);
}

// Claims the number of ranks and the list of traced ranks, on which all processes of one launch's
// first world agree. Returns false if another launch has claimed other values.
bool ClaimRanks(const fs::path& launch_link, const ProcessInfo& process) {
  const std::string ranks =
      fmt::format("{}-{:x}", process.world_size, HashBytes(process.traced_ranks));
  bool won = false;
  const std::string claimed = Claim(launch_link.string() + "-ranks", ranks, won);
  return claimed == ranks || claimed.starts_with(kUnclaimedPrefix);
}

// Each rank counts for itself how many earlier commands of its shell have a trace.
uint64_t LaunchOfCommand(const fs::path& launches, uint64_t launch_id,
                         const LaunchIdentity& launch_identity) {
  if (launch_identity.command.empty()) return launch_id;
  const auto text = [](uint64_t identity) { return fmt::format("{:016x}", identity); };
  for (uint64_t number = 0;; ++number) {
    bool won = false;
    const std::string claimed =
        Claim(launches / fmt::format("{}-command-{}", text(launch_identity.family), number),
              text(launch_identity.command.front()), won);
    if (std::ranges::count(launch_identity.command, claimed, text) != 0 ||
        claimed.starts_with(kUnclaimedPrefix))
      return number == 0 ? launch_id : HashWords({launch_id, number});
  }
}

fs::path Checked(const fs::path& log_directory, const fs::path& inside) {
  if (const std::optional<fs::path> link = FindPlantedLink(log_directory, inside)) {
    throw PlantedLink(link->string());
  }
  return log_directory / inside;
}

// False if the name is taken.
bool TryCreate(const CreateTrace& create, const std::string& stem, int attempt) {
  try {
    create(stem);
    return true;
  } catch (const std::system_error& error) {
    if (error.code() != std::errc::file_exists || attempt >= kMaxLaunchesPerId) throw;
    return false;
  }
}

// The names that the process may take, in order.
std::vector<std::string> Stems(const ProcessInfo& process,
                               const std::optional<LaunchIdentity>& launch_identity) {
  std::vector<std::string> stems;
  if (!launch_identity || !(launch_identity->name_is_kept || launch_identity->is_worker))
    stems.push_back(RankStem(process.rank, process.world));
  if (launch_identity) stems.push_back(ProcessStem(process.rank, process.id));
  return stems;
}

}  // namespace

bool HasLaunch(const fs::path& log_directory, uint64_t launch_id) {
  std::error_code error;
  return fs::is_symlink(LinkOf(log_directory / kLaunchesFolder, launch_id, 0), error);
}

JoinedRun JoinRun(const fs::path& log_directory, ProcessInfo& process,
                  std::optional<LaunchIdentity> launch_identity, const CreateTrace& create) {
  const fs::path runs = Checked(log_directory, kRunsFolder);
  const fs::path launches = Checked(log_directory, kLaunchesFolder);
  fs::create_directories(runs);
  fs::create_directory(launches);

  if (launch_identity)
    process.launch_id = LaunchOfCommand(launches, process.launch_id, *launch_identity);
  if (launch_identity && launch_identity->only_command_counts) launch_identity.reset();

  const std::string own_name = NewRunName(process);
  const auto link = [&](int attempt) { return LinkOf(launches, process.launch_id, attempt); };
  // A process with another number of ranks may belong to a spawned world, which MPI has yet to say.
  // It takes another launch id meanwhile, since the parents' launch must stay the latest attempt
  // for the spawned world to find it.
  if (launch_identity && !ClaimRanks(link(LatestAttempt(launches, process.launch_id)), process))
    process.launch_id = HashWords({process.launch_id, process.world_size});
  // The search starts at the latest attempt. An earlier launch with this id may lack some of its
  // ranks, and our ranks must not fill those places.
  for (int attempt = LatestAttempt(launches, process.launch_id);; ++attempt) {
    if (process.world == 0 && !ClaimRanks(link(attempt), process)) continue;
    if (launch_identity && !ClaimRank(link(attempt), process, *launch_identity)) continue;
    JoinedRun run;
    bool won = false;
    const std::string name = Claim(link(attempt), own_name, won);
    run.folder = Checked(log_directory, fs::path(kRunsFolder) / name);
    const bool created = fs::create_directory(run.folder);
    run.founded = name.starts_with(kUnclaimedPrefix) ? created : won;
    if (process.world == kNextWorld) process.world = NextWorld(link(attempt), run.folder, process);
    for (const std::string& stem : Stems(process, launch_identity)) {
      run.stem = run.folder / stem;
      if (TryCreate(create, run.stem, attempt)) return run;
    }
  }
}

}  // namespace libprof
