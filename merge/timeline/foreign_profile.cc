#include "merge/timeline/foreign_profile.h"

#include <fmt/format.h>

#include "merge/base/error.h"
#include "merge/base/words.h"
#include "merge/read/messages.h"
#include "proto/format.h"

namespace libprof {
namespace {

namespace fs = std::filesystem;

constexpr std::string_view kSuffix = ".xplane.pb";

// Of any plane.
std::optional<uint64_t> Number(const xplane::XSpace& space, std::string_view name) {
  for (const xplane::XPlane& plane : space.planes()) {
    for (const xplane::XStat& stat : plane.stats()) {
      const auto known = plane.stat_metadata().find(stat.metadata_id());
      if (known == plane.stat_metadata().end() || known->second.name() != name) continue;
      return stat.has_int64_value() ? static_cast<uint64_t>(stat.int64_value())
                                    : stat.uint64_value();
    }
  }
  return std::nullopt;
}

std::string_view ShortHost(std::string_view host) { return host.substr(0, host.find('.')); }

// Nothing if no rank can have written it.
std::optional<ForeignProfile> Identify(const fs::path& path, const Run& run) {
  ForeignProfile profile{.path = path};
  const xplane::XSpace space = profile.Read();
  const std::optional<uint64_t> start = Number(space, "profile_start_time");
  const std::optional<uint64_t> stop = Number(space, "profile_stop_time");
  const std::optional<uint64_t> pid = Number(space, "process_id");
  if (!start || !stop) return std::nullopt;
  profile.start_unix_ns = *start;
  profile.length_ns = TickScale::Clamp(static_cast<double>(static_cast<int64_t>(*stop - *start)));
  const std::string host =
      space.hostnames().empty() ? path.filename().string() : space.hostnames(0);

  size_t fits = 0;
  for (auto index = static_cast<uint32_t>(run.ranks.size()); index-- > 0;) {
    const RankTrace& rank = run.ranks[index];
    if (ShortHost(rank.process.host) != ShortHost(host) || (pid && *pid != rank.process.pid) ||
        *stop < rank.process.start_unix_ns - rank.process.age_ns ||
        (rank.finished && profile.RunNs(rank, 0) > rank.scale.Time(rank.end_ticks))) {
      continue;
    }
    profile.rank = index;
    profile.rank_is_sure = ++fits == 1;
  }
  return fits != 0 ? std::optional(profile) : std::nullopt;
}

std::set<fs::path> FilesIn(const fs::path& place) {
  if (!fs::exists(place)) {
    throw Error(fmt::format("{} does not exist.\nName the folder that jax.profiler was given.",
                            Show(place)));
  }
  if (!fs::is_directory(place)) return {fs::canonical(place)};
  std::set<fs::path> files;
  for (const fs::directory_entry& entry : fs::recursive_directory_iterator(place)) {
    const std::string name = entry.path().filename();
    if (name.ends_with(kSuffix) && name != kTimelineName && entry.is_regular_file()) {
      files.insert(fs::canonical(entry));
    }
  }
  return files;
}

}  // namespace

xplane::XSpace ForeignProfile::Read() const {
  const File file = File::OpenToRead(path);
  if (file.Size() >= uint64_t{2} << 30) {
    throw Error(Show(path) + " is past the 2 GiB that XProf can read");
  }
  std::string bytes;
  file.Read(0, file.Size(), bytes);
  xplane::XSpace space;
  if (!Parse(bytes, space) || space.planes().empty()) {
    throw Error(Show(path) + " is damaged, or is not a profile");
  }
  return space;
}

int64_t ForeignProfile::RunNs(const RankTrace& writer, int64_t ns) const {
  const ProcessInfo& process = writer.process;
  return writer.scale.Time(writer.TicksAt(start_unix_ns + static_cast<uint64_t>(ns) -
                                          process.start_unix_ns + process.start.monotonic_ns));
}

std::vector<ForeignProfile> FindProfiles(const std::vector<std::string>& places, const Run& run,
                                         std::vector<std::string>& warnings) {
  std::map<fs::path, ForeignProfile> found;
  for (const std::string& place : places) {
    const std::set<fs::path> files = FilesIn(place);
    std::string damage;
    size_t usable = 0;
    size_t strangers = 0;
    for (const fs::path& path : files) {
      try {
        const std::optional<ForeignProfile> profile = Identify(path, run);
        ++(profile ? usable : strangers);
        if (profile) found.emplace(path, *profile);
      } catch (const Error& error) {
        damage = error.what() + std::string(".\n");
        warnings.push_back(error.what() + std::string("; it was left out."));
      }
    }
    const std::string others = fmt::format("{} in {} came from no process of this run",
                                           Count(strangers, "profile"), Show(place));
    if (usable == 0) {
      throw Error(fmt::format(
          "{}{}.\nName the folder that jax.profiler was given in the same launch as {}.", damage,
          strangers != 0 ? others : fmt::format("{} holds no usable *{}", Show(place), kSuffix),
          ShellWord(run.id)));
    }
    if (strangers != 0) warnings.push_back(others + ", and so is not in the timeline.");
  }

  std::vector<ForeignProfile> profiles;
  profiles.reserve(found.size());
  for (const auto& [path, profile] : found) profiles.push_back(profile);
  return profiles;
}

}  // namespace libprof
