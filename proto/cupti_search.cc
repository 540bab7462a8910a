#include "proto/cupti_search.h"

#include <algorithm>
#include <filesystem>

#include "proto/settings.h"

namespace libprof {
namespace {

namespace fs = std::filesystem;

// Python's come first. A framework that is imported later gets the copy that we loaded, and needs
// it to be its own.
std::vector<fs::path> Folders(const std::string& runtime) {
  std::vector<fs::path> folders;
  const auto add = [&](const fs::path& root, std::initializer_list<const char*> places) {
    for (const char* place : places) folders.push_back(root / place);
  };
  const auto add_toolkit = [&](const fs::path& root) {
    add(root, {"lib64", "lib", "extras/CUPTI/lib64"});
  };
  if (!runtime.empty()) {
    add(fs::path(runtime).parent_path(),
        {"", "../extras/CUPTI/lib64", "../../../extras/CUPTI/lib64", "../../cuda_cupti/lib"});
  }
  for (const char* variable : {"VIRTUAL_ENV", "CONDA_PREFIX"}) {
    const char* root = std::getenv(variable);
    if (root == nullptr) continue;
    std::error_code error;
    for (fs::directory_iterator entry(fs::path(root) / "lib", error), end; !error && entry != end;
         entry.increment(error)) {
      if (!entry->path().filename().string().starts_with("python3")) continue;
      add(entry->path() / "site-packages/nvidia", {"cu13/lib", "cuda_cupti/lib"});
    }
    add(root, {"lib"});
  }
  folders.emplace_back();  // The loader's own search.
  for (const char* variable : {"CUDA_HOME", "CUDA_PATH", "CUDA_ROOT"}) {
    if (const char* root = std::getenv(variable)) add_toolkit(root);
  }
  add_toolkit("/usr/local/cuda");
  return folders;
}

}  // namespace

std::vector<std::string> CuptiCandidates(int driver_major, const std::string& runtime) {
  if (std::string named = kCuptiLibrarySetting.Read(); named != kCuptiLibrarySetting.fallback) {
    return {std::move(named)};
  }
  std::vector<std::string> candidates;
  for (const fs::path& folder : Folders(runtime)) {
    for (int major = std::min(driver_major, kNewestCuda); major >= kOldestCuda; --major) {
      const fs::path path = folder / ("libcupti.so." + std::to_string(major));
      std::error_code error;
      if (folder.empty() || fs::exists(path, error)) candidates.push_back(path);
    }
  }
  return candidates;
}

}  // namespace libprof
