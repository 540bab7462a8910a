#include <fmt/format.h>
#include <minizip/zip.h>

#include <ctime>

#include "merge/base/error.h"
#include "merge/report/memory.h"
#include "merge/report/report_json.h"

namespace libprof {
namespace {

constexpr int kBundleVersion = 1;

struct Member {
  const char* name;
  std::string_view about;
  std::string bytes;
};

// The trace holds no other variable of the job's environment.
std::string EnvironmentOf(const Run& run) {
  const ProcessInfo& first = run.ranks.front().process;
  Json json{{"command", first.command},
            {"mpi_library", first.mpi_library},
            {"libraries", first.libraries},
            {"name", first.name},
            {"tags", first.tags},
            {"git_commit", first.git_commit},
            {"start_unix_s", first.start_unix_ns / 1'000'000'000}};
  json["gpus"] = List(run.devices, [](const Device& device) {
    return Json{
        {"uuid", UuidText(device.info.uuid)}, {"name", device.info.name}, {"host", device.host}};
  });
  json["ranks"] = List(run.ranks, [](const RankTrace& rank) {
    const UsageHeader header = LoadUsage(rank, kLatestReadings).header;
    Json entry{{"rank", rank.process.rank}, {"host", rank.process.host}, {"pid", rank.process.pid}};
    const auto set = [&](const char* key, uint64_t bytes) {
      Set(entry, key, If(bytes != kNoReading, bytes), "limits_unavailable", "not set, or not read");
    };
    set("host_total_bytes", header.host_total);
    set("cgroup_limit_bytes", header.group_limit);
    set("address_limit_bytes", header.address_limit);
    return entry;
  });
  return Dump(json);
}

std::string CurvesOf(const Run& run, const Memory& memory) {
  const auto pairs = [](const std::vector<Level>& levels) {
    return List(levels, [](const Level& level) {
      return Json::array({Seconds(level.at_ns), level.bytes});
    });
  };
  Json json{{"ranks", Json::array()}};
  for (size_t at = 0; at < run.ranks.size(); ++at) {
    const std::vector<RankMemory::Point>& curve = memory.ranks[at].curve;
    json["ranks"].push_back(
        {{"rank", run.ranks[at].process.rank},
         {"rss_bytes", List(curve,
                            [](const RankMemory::Point& point) {
                              return Json::array({Seconds(point.at_ns), point.resident});
                            })},
         {"cores", List(curve,
                        [](const RankMemory::Point& point) {
                          return Json::array({Seconds(point.at_ns), point.cores});
                        })},
         {"device_bytes", pairs(memory.devices[at].curve)}});
  }
  json["gpus"] = List(memory.gpus, [&](const GpuUse& gpu) {
    return Json{{"uuid", UuidText(gpu.uuid)},
                {"used_bytes", pairs(gpu.memory.curve)},
                {"busy_percent", pairs(gpu.busy.curve)},
                {"watts", pairs(gpu.power.curve)}};
  });
  return Dump(json, /*on_one_line=*/true);
}

bool WriteZip(const std::vector<Member>& members, const std::filesystem::path& file) {
  zipFile zip = zipOpen64(file.c_str(), APPEND_STATUS_CREATE);
  if (zip == nullptr) return false;
  const std::time_t now = std::time(nullptr);
  std::tm time{};
  localtime_r(&now, &time);
  zip_fileinfo info{};
  const auto set = [](auto& field, int value) {
    field = static_cast<std::remove_reference_t<decltype(field)>>(value);
  };
  set(info.tmz_date.tm_year, time.tm_year);
  set(info.tmz_date.tm_mon, time.tm_mon);
  set(info.tmz_date.tm_mday, time.tm_mday);
  set(info.tmz_date.tm_hour, time.tm_hour);
  set(info.tmz_date.tm_min, time.tm_min);
  const bool written = std::ranges::all_of(members, [&](const Member& member) {
    return zipOpenNewFileInZip(zip, member.name, &info, nullptr, 0, nullptr, 0, nullptr, Z_DEFLATED,
                               Z_DEFAULT_COMPRESSION) == ZIP_OK &&
           zipWriteInFileInZip(zip, member.bytes.data(),
                               static_cast<unsigned>(member.bytes.size())) == ZIP_OK &&
           zipCloseFileInZip(zip) == ZIP_OK;
  });
  return zipClose(zip, nullptr) == ZIP_OK && written;
}

}  // namespace

void BundleMemory(const Run& run, const Memory& memory, const std::vector<std::string>& warnings,
                  const std::filesystem::path& file) {
  std::vector<Member> members{
      {"environment.json", "the command, its libraries, and each rank's host and limits",
       EnvironmentOf(run)},
      {"summary.txt", "what `prof memory` prints", TextMemory(run, memory)},
      {"summary.json", "what `prof memory --json` prints", JsonMemory(run, memory, warnings)},
      {"timeline.json", "the curves, as pairs of seconds and a value", CurvesOf(run, memory)},
      {"timeline.svg", "their plot", PlotMemory(run, memory)}};
  std::erase_if(members, [](const Member& member) { return member.bytes.empty(); });
  const Json manifest{{"format_version", kBundleVersion},
                      {"libprof_version", LIBPROF_VERSION},
                      {"run", run.id},
                      {"files", List(members, [](const Member& member) {
                         return Json{{"name", member.name},
                                     {"about", member.about},
                                     {"bytes", member.bytes.size()}};
                       })}};
  members.insert(members.begin(), {"manifest.json", "", Dump(manifest)});
  if (!WriteZip(members, file)) {
    throw Error(fmt::format("cannot write in {}: {}.\nName another file with --bundle.",
                            Show(file.parent_path()), std::generic_category().message(errno)));
  }
}

}  // namespace libprof
