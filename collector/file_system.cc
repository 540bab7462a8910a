#include "collector/file_system.h"

#include <fmt/format.h>
#include <linux/magic.h>
#include <sys/ioctl.h>
#include <sys/quota.h>
#include <sys/stat.h>
#include <sys/statfs.h>
#include <sys/syscall.h>
#include <sys/sysmacros.h>
#include <unistd.h>

#include <array>

#include "collector/host.h"

namespace libprof {
namespace {

constexpr uint32_t kZfs = 0x2fc12fc1;
constexpr uint32_t kBcachefs = 0xca451a4e;
constexpr uint32_t kLustre = 0x0bd00bd0;
constexpr auto kOverwriteInPlace = std::to_array<uint32_t>(
    {EXT4_SUPER_MAGIC, XFS_SUPER_MAGIC, F2FS_SUPER_MAGIC, TMPFS_MAGIC, RAMFS_MAGIC});
constexpr auto kOtherLocal =
    std::to_array<uint32_t>({BTRFS_SUPER_MAGIC, kZfs, kBcachefs, OVERLAYFS_SUPER_MAGIC});

// Its type is 0 if the path cannot be reached.
struct statfs SystemOf(const std::string& path) {
  struct statfs system {};
  return statfs(path.c_str(), &system) == 0 ? system : decltype(system){};
}

bool IsAmong(const auto& types, const struct statfs& system) {
  return std::ranges::count(types, static_cast<uint32_t>(system.f_type)) != 0;
}

// A soft limit becomes a hard one in time.
uint64_t Left(uint64_t hard, uint64_t soft, uint64_t unit, uint64_t used) {
  const uint64_t limit = soft != 0 && (soft < hard || hard == 0) ? soft : hard;
  if (limit == 0 || limit > Room::kAmple / unit) return Room::kAmple;
  return limit * unit - std::min(used, limit * unit);
}

template <typename Ask>
Room UnderQuotas(Ask ask) {
  constexpr uint64_t kQuotaBlockBytes = 1024;
  Room room;
  for (const auto& [type, id] : {std::pair(USRQUOTA, geteuid()), std::pair(GRPQUOTA, getegid())}) {
    dqblk quota{};
    if (!ask(type, id, quota)) continue;
    room = room.Within(
        {Left(quota.dqb_bhardlimit, quota.dqb_bsoftlimit, kQuotaBlockBytes, quota.dqb_curspace),
         Left(quota.dqb_ihardlimit, quota.dqb_isoftlimit, 1, quota.dqb_curinodes)});
  }
  return room;
}

}  // namespace

bool MayBeOnNetwork(const std::string& path) {
  const struct statfs system = SystemOf(path);
  return !IsAmong(kOverwriteInPlace, system) && !IsAmong(kOtherLocal, system);
}

bool IsOnLustre(const std::string& path) { return SystemOf(path).f_type == kLustre; }

bool IsSafeToMap(const std::string& path) {
  const struct statfs system = SystemOf(path);
  // An overlay hides the type of the file system under it, but shows that file system's figures.
  // The unsafe ones are told by those: Btrfs counts no inodes, and ZFS has large blocks.
  if (system.f_type == OVERLAYFS_SUPER_MAGIC) return system.f_files != 0 && system.f_bsize <= 65536;
  return IsAmong(kOverwriteInPlace, system);
}

Room FreeRoom(const std::string& path) {
  const struct statfs system = SystemOf(path);
  Room room;
  if (system.f_blocks != 0) room.bytes = system.f_bavail * static_cast<uint64_t>(system.f_frsize);
  if (system.f_files != 0) room.files = system.f_ffree;
  return room.Within({});
}

// XFS keeps quotas apart from the kernel's common count, but shows them among its mount options.
bool HostHasQuotas() {
  const std::string in_use = ReadSmallFile("/proc/sys/fs/quota/allocated_dquots");
  if (!in_use.empty() && in_use != "0\n") return true;
  const std::string mounts = ReadSmallFile("/proc/self/mounts", size_t{1} << 20);
  return mounts.find("usrquota") != std::string::npos ||
         mounts.find("grpquota") != std::string::npos;
}

// Before Linux 5.14 the kernel can be asked only by the device's name.
Room RoomUnderQuota(int folder_descriptor) {
  constexpr long kQuotactlFd = 443;
  struct stat folder {};
  if (fstat(folder_descriptor, &folder) != 0) return {};
  const std::string device =
      fmt::format("/dev/block/{}:{}", major(folder.st_dev), minor(folder.st_dev));
  return UnderQuotas([&](int type, uint32_t id, dqblk& quota) {
    const auto command = static_cast<int>(QCMD(uint32_t{Q_GETQUOTA}, type));
    return syscall(kQuotactlFd, folder_descriptor, command, id, &quota) == 0 ||
           syscall(SYS_quotactl, command, device.c_str(), id, &quota) == 0;
  });
}

Room RoomUnderLustreQuota(int folder_descriptor) {
  // Lustre's if_quotactl.
  struct Request {
    uint32_t command;
    uint32_t type;
    uint32_t id;
    std::array<uint32_t, 9> unused;
    dqblk quota;
    std::array<char, 56> server;
  };
  static_assert(sizeof(Request) == 176);
  return UnderQuotas([&](int type, uint32_t id, dqblk& quota) {
    Request request{Q_GETQUOTA, static_cast<uint32_t>(type), id};
    const bool answered = ioctl(folder_descriptor, _IOWR('f', 162, Request), &request) == 0;
    quota = request.quota;
    return answered;
  });
}

}  // namespace libprof
