#include "merge/timeline/foreign_profile.h"

#include <fmt/format.h>

#include "merge/base/error.h"
#include "merge/base/formatter.h"
#include "merge/read/messages.h"
#include "merge/timeline/torch_trace.h"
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

// What a profile says of the process that wrote it.
struct ProfileAuthor {
  std::string host;  // Empty if it is not known.
  std::optional<uint64_t> pid;
  std::optional<int64_t> rank;
};

// These fill in the profile's times, and give nothing for one that has none.
std::optional<ProfileAuthor> ReadXspace(ForeignProfile& profile) {
  const xplane::XSpace space = profile.Read();
  const std::optional<uint64_t> start = Number(space, "profile_start_time");
  const std::optional<uint64_t> stop = Number(space, "profile_stop_time");
  if (!start || !stop) return std::nullopt;
  profile.start_unix_ns = *start;
  profile.length_ns = TickScale::Clamp(static_cast<double>(static_cast<int64_t>(*stop - *start)));
  return ProfileAuthor{
      space.hostnames().empty() ? profile.path.filename().string() : space.hostnames(0),
      Number(space, "process_id")};
}

std::optional<ProfileAuthor> ReadTorch(ForeignProfile& profile) {
  std::optional<uint64_t> pid;
  int64_t first_ns = kNeverNs;
  int64_t last_ns = kLongAgoNs;
  const TorchHeader header = ReadTorchTrace(profile.path, [&](const TorchEvent& event) {
    if (!event.IsShown()) return;
    first_ns = std::min(first_ns, event.begin_ns.value_or(0));
    last_ns = std::max(last_ns, event.begin_ns.value_or(0) + event.duration_ns);
    profile.has_gpu = profile.has_gpu || event.IsOnGpu();
    if (!pid && !event.IsOnGpu()) pid = event.owner;
  });
  if (first_ns == kNeverNs) throw Error(Show(profile.path) + " holds no events");
  profile.first_ns = first_ns;
  profile.start_unix_ns = static_cast<uint64_t>(header.base_unix_ns + first_ns);
  profile.length_ns = TickScale::Clamp(static_cast<double>(last_ns - first_ns));
  return ProfileAuthor{header.host, pid, header.rank};
}

// Nothing if no rank can have written it.
std::optional<ForeignProfile> Identify(const fs::path& path, const Run& run) {
  const bool is_xspace = path.extension() == ".pb";
  ForeignProfile profile{path,
                         is_xspace ? ForeignProfile::Kind::kXspace : ForeignProfile::Kind::kTorch};
  const std::optional<ProfileAuthor> author = is_xspace ? ReadXspace(profile) : ReadTorch(profile);
  if (!author) return std::nullopt;
  const uint64_t stop_unix_ns = profile.start_unix_ns + static_cast<uint64_t>(profile.length_ns);

  size_t fits = 0;
  for (auto index = static_cast<uint32_t>(run.ranks.size()); index-- > 0;) {
    const RankTrace& rank = run.ranks[index];
    if ((!author->host.empty() && ShortHost(rank.process.host) != ShortHost(author->host)) ||
        (author->pid && *author->pid != rank.process.pid) ||
        stop_unix_ns < rank.process.start_unix_ns - rank.process.age_ns ||
        (rank.finished && profile.RunNs(rank, 0) > rank.scale.Time(rank.end_ticks))) {
      continue;
    }
    profile.rank = index;
    // Ranks in containers may all have one pid.
    const bool is_named = author->rank == int64_t{rank.process.rank};
    profile.rank_is_sure = ++fits == 1 || is_named;
    if (is_named) break;
  }
  return fits != 0 ? std::optional(profile) : std::nullopt;
}

constexpr std::string_view kProfileRemedy =
    "Name the folder or the file that jax.profiler or torch.profiler wrote";

bool IsProfile(const fs::path& path) {
  const std::string name = path.filename();
  if (name.ends_with(kSuffix)) return name != kTimelineName;
  try {
    return LooksLikeTorchTrace(path);
  } catch (const Error&) {
    return true;  // So that its fault is told with the others'.
  }
}

std::set<fs::path> FilesIn(const fs::path& place) {
  if (!fs::exists(place))
    throw Error(fmt::format("{} does not exist.\n{}.", Show(place), kProfileRemedy));
  if (fs::is_regular_file(place)) return {fs::canonical(place)};
  if (!fs::is_directory(place)) {
    throw Error(
        fmt::format("{} is neither a file nor a folder.\n{}.", Show(place), kProfileRemedy));
  }
  std::set<fs::path> files;
  for (const fs::directory_entry& entry : fs::recursive_directory_iterator(place)) {
    if (entry.is_regular_file() && IsProfile(entry)) files.insert(fs::canonical(entry));
  }
  return files;
}

// An overwritten profile leaves no sign, so this names the ranks that may have lost theirs: those
// with none, whose file would have had the name of another's.
void WarnOfOverwriting(const std::vector<ForeignProfile>& profiles, const Run& run,
                       ForeignProfile::Kind kind, std::vector<std::string>& warnings) {
  const bool by_host = kind == ForeignProfile::Kind::kXspace;
  const auto group = [&](const RankTrace& rank) { return by_host ? rank.process.host : ""; };
  std::set<uint32_t> writers;
  std::map<std::string, const ForeignProfile*> examples;
  for (const ForeignProfile& profile : profiles) {
    if (profile.kind != kind) continue;
    if (!profile.rank_is_sure) return;
    writers.insert(profile.rank);
    // tensorboard_trace_handler puts the time in nanoseconds into each name.
    if (by_host || profile.path.filename().string().find(".pt.trace.json") == std::string::npos)
      examples.try_emplace(group(run.ranks[profile.rank]), &profile);
  }
  std::vector<uint32_t> lacking;
  const ForeignProfile* example = nullptr;
  for (uint32_t index = 0; index < run.ranks.size(); ++index) {
    const RankTrace& rank = run.ranks[index];
    const auto found = examples.find(group(rank));
    if (rank.child_of || writers.contains(index) || found == examples.end()) continue;
    lacking.push_back(rank.process.rank);
    if (example == nullptr) example = found->second;
  }
  if (example == nullptr) return;
  warnings.push_back(fmt::format(
      "no profile of {} was found. If the ranks wrote to one {}, they overwrote each other's{}: {} "
      "is that of rank {}.\nGive each rank a {} of its own.",
      Ranks(lacking), by_host ? "folder" : "file",
      by_host ? ", since JAX names its file after the host" : "", Show(example->path),
      run.ranks[example->rank].process.rank, by_host ? "folder" : "file"));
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

std::string ForeignProfile::Writer(const RankTrace& writer) const {
  return rank_is_sure ? fmt::format("rank {}", writer.process.rank) : "a rank's";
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
    size_t unrelated = 0;
    for (const fs::path& path : files) {
      try {
        const std::optional<ForeignProfile> profile = Identify(path, run);
        ++(profile ? usable : unrelated);
        if (profile) found.emplace(path, *profile);
      } catch (const Error& error) {
        damage = error.what() + std::string(".\n");
        warnings.push_back(error.what() + std::string("; it was left out."));
      }
    }
    const std::string others = fmt::format("{} in {} came from no process of this run",
                                           Count(unrelated, "profile"), Show(place));
    if (usable == 0) {
      throw Error(fmt::format(
          "{}{}.\n{} in the same launch as {}.", damage,
          unrelated != 0 ? others : fmt::format("{} holds no usable profile", Show(place)),
          kProfileRemedy, ShellWord(run.id)));
    }
    if (unrelated != 0) warnings.push_back(others + ", and so is not in the timeline.");
  }

  std::vector<ForeignProfile> profiles;
  profiles.reserve(found.size());
  for (const auto& [path, profile] : found) profiles.push_back(profile);
  for (const auto kind : {ForeignProfile::Kind::kXspace, ForeignProfile::Kind::kTorch})
    WarnOfOverwriting(profiles, run, kind, warnings);
  return profiles;
}

}  // namespace libprof
