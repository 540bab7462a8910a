// Where a process keeps its buffers on its own node, and prof looks for them.
#pragma once

#include <array>
#include <cinttypes>
#include <cstdio>
#include <string>
#include <vector>

#include "proto/settings.h"

namespace libprof {

// In order of preference, after LIBPROF_BUFFER_DIR.
inline std::vector<std::string> UsualLocalFolders() {
  const char* temporary = std::getenv("TMPDIR");
  if (temporary == nullptr || *temporary != '/') return {"/dev/shm"};
  return {temporary, "/dev/shm"};
}

inline std::vector<std::string> AllLocalFolders() {
  std::vector<std::string> folders = UsualLocalFolders();
  if (kBufferDirSetting.Read() != kBufferDirSetting.fallback)
    folders.push_back(kBufferDirSetting.Read());
  return folders;
}

inline constexpr std::string_view kLocalBuffersPrefix = "libprof-";

inline std::string LocalBuffersPath(const std::string& folder, uint64_t process_id) {
  std::array<char, 17> id{};
  std::snprintf(id.data(), id.size(), "%016" PRIx64, process_id);
  return folder + "/" + std::string(kLocalBuffersPrefix) + id.data() + std::string(kBuffersSuffix);
}

}  // namespace libprof
