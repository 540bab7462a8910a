// Keeps the library and prof from writing through a link that another user left in a shared folder.
#pragma once

#include <sys/stat.h>
#include <unistd.h>

#include <filesystem>
#include <optional>

namespace libprof {

inline bool IsStrangersLink(const std::filesystem::path& path) {
  struct stat link {};
  return lstat(path.c_str(), &link) == 0 && S_ISLNK(link.st_mode) && link.st_uid != geteuid() &&
         link.st_uid != 0;
}

// The first such link on the way from `log_directory` to `log_directory / inside`. The user chose
// the log directory, so it may be the link of whoever owns the folder that holds it.
inline std::optional<std::filesystem::path> FindPlantedLink(std::filesystem::path log_directory,
                                                            const std::filesystem::path& inside) {
  std::filesystem::path path = std::move(log_directory);
  if (!path.has_filename()) path = path.parent_path();
  struct stat link {};
  struct stat holder {};
  if (IsStrangersLink(path) && lstat(path.c_str(), &link) == 0 &&
      stat(path.has_parent_path() ? path.parent_path().c_str() : ".", &holder) == 0 &&
      link.st_uid != holder.st_uid) {
    return path;
  }
  for (const std::filesystem::path& name : inside) {
    if (IsStrangersLink(path /= name)) return path;
  }
  return std::nullopt;
}

}  // namespace libprof
