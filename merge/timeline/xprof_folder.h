// What XProf keeps beside a run's timelines.
#pragma once

#include <filesystem>
#include <vector>

namespace libprof {

bool IsXprofCache(std::string_view name);
// Whether `prof merge` wrote that file, for all ranks or for a host.
bool IsMergedTimeline(const std::filesystem::path& path);

// XProf trusts any cache that it finds beside a timeline. Other files there are the user's.
void RemoveXprofCaches(const std::filesystem::path& folder);

// Those that only some runs fill.
struct XprofPages {
  bool overview = false;
  bool kernels = false;
  bool memory = false;
};

// Has XProf offer only the pages that these timelines, which are all of one folder's, can fill.
void ListXprofPages(const std::vector<std::filesystem::path>& timelines, const XprofPages& pages);

}  // namespace libprof
