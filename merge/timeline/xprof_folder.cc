#include "merge/timeline/xprof_folder.h"

#include <fmt/format.h>
#include <sys/stat.h>

#include <nlohmann/json.hpp>

#include "merge/base/file.h"
#include "proto/format.h"
#include "proto/text.h"
#include "proto/xplane.pb.h"

namespace libprof {
namespace {

constexpr std::string_view kPagesFile = ".cached_tools.json";

}  // namespace

bool IsXprofCache(std::string_view name) {
  return name.ends_with("SSTABLE") || name.ends_with(".events.parquet") ||
         name.ends_with(".hlo_proto.pb") || name.ends_with("cache_version.txt") ||
         name == kPagesFile ||
         (name.ends_with(".pb") && name.find(".op_stats") != std::string_view::npos);
}

// Merging writes the file's own name as the host's, before any plane. Other profilers write their
// planes first, and a copy that the user made under another name does not match.
bool IsMergedTimeline(const std::filesystem::path& path) {
  constexpr size_t kHeadBytes = size_t{1} << 20;  // Only warnings come before the name.
  constexpr char kPlaneTag = 0x0a;
  const std::string name = path.filename();
  if (name == kTimelineName) return true;
  const size_t dot = name.find('.');
  if (dot == std::string::npos || name.substr(dot) != ".xplane.pb") return false;
  xplane::XSpace space;
  space.add_hostnames(Printable(name.substr(0, dot)));
  std::string head;
  ReadUnlessRemoved(path, [&](const File& file) { file.Read(0, kHeadBytes, head); });
  return !head.starts_with(kPlaneTag) && head.find(space.SerializeAsString()) != std::string::npos;
}

void RemoveXprofCaches(const std::filesystem::path& folder) {
  for (const std::filesystem::directory_entry& entry :
       std::filesystem::directory_iterator(folder)) {
    if (IsXprofCache(entry.path().filename().string())) std::filesystem::remove(entry);
  }
}

// No timeline can keep XProf from offering its pages for HLO and tf.data, but its cache of that
// list can. It makes its own again if the version, or a file's time or size, is not as stated.
void ListXprofPages(const std::vector<std::filesystem::path>& timelines, const XprofPages& pages) {
  nlohmann::json list{{"version", 2}};
  for (const std::filesystem::path& path : timelines) {
    struct stat status {};
    if (stat(path.c_str(), &status) != 0) return;
    list["files"][path.filename().string()] = fmt::format("{}-{}", status.st_mtime, status.st_size);
  }
  // XProf opens on the first.
  for (const auto& [name, is_filled] : {std::pair{"overview_page", pages.overview},
                                        {"trace_viewer@", true},
                                        {"framework_op_stats", true},
                                        {"kernel_stats", pages.kernels},
                                        {"memory_profile", pages.memory}}) {
    if (is_filled) list["tools"].push_back(name);
  }
  WriteFile(timelines.front().parent_path() / kPagesFile, list.dump(),
            "Name another place with --output.");
}

}  // namespace libprof
