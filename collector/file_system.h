// What kind of file system a path is on, and how much room the user has there.
#pragma once

#include <algorithm>
#include <cstdint>
#include <limits>
#include <string>

namespace libprof {

// False if it is on a kind that only one host can mount.
bool MayBeOnNetwork(const std::string& path);

bool IsOnLustre(const std::string& path);

// Whether a store into a shared mapping of blocks that have been written can never raise SIGBUS. A
// copy-on-write file system needs new room for it, and one on a network needs its server.
bool IsSafeToMap(const std::string& path);

struct Room {
  static constexpr uint64_t kAmple = std::numeric_limits<uint64_t>::max() / 2;

  uint64_t bytes = kAmple;
  uint64_t files = kAmple;

  bool operator==(const Room&) const = default;
  Room Within(const Room& other) const {
    return {std::min(bytes, other.bytes), std::min(files, other.files)};
  }
};

// Each is ample where it cannot be told.
Room FreeRoom(const std::string& path);
// False if no local file system of this host has any.
bool HostHasQuotas();
// Under the user's and the group's quota. That of a project or a file set shows in FreeRoom.
Room RoomUnderQuota(int folder_descriptor);
// The same, at the cost of a question to each of the file system's servers.
Room RoomUnderLustreQuota(int folder_descriptor);

}  // namespace libprof
