#include "collector/disk_budget.h"

#include <fmt/format.h>

#include "collector/clock.h"
#include "collector/host.h"
#include "proto/settings.h"

namespace libprof {
namespace {

constexpr uint64_t kLustrePeriodNs = 60 * kNsPerSecond;

uint32_t NumberIn(const char* variable) {
  return ParseNumber(Environment(variable), 1, kMaxRanks).value_or(0);
}

// How many of the job's ranks write to this disk.
uint64_t CountRanksOnDisk(const ProcessInfo& process, bool on_network) {
  const uint32_t traced =
      RankList::Parse(process.traced_ranks).value_or(RankList()).CountBelow(process.world_size);
  // Launchers' variables are inherited, so of several the largest is the safe one.
  uint32_t on_host = 0;
  for (const char* variable :
       {"OMPI_COMM_WORLD_LOCAL_SIZE", "MPI_LOCALNRANKS", "LOCAL_WORLD_SIZE", "PALS_LOCAL_SIZE"}) {
    on_host = std::max(on_host, NumberIn(variable));
  }
  if (const uint32_t hosts = NumberIn("SLURM_STEP_NUM_NODES"); hosts != 0 && on_host == 0)
    on_host = (process.world_size + hosts - 1) / hosts;
  return std::max(1U, on_network || on_host == 0 ? traced : std::min(traced, on_host));
}

}  // namespace

DiskBudget::DiskBudget(std::filesystem::path run_folder, const ProcessInfo& process)
    : folder_(std::move(run_folder)),
      on_network_(MayBeOnNetwork(folder_)),
      on_lustre_(IsOnLustre(folder_)),
      ranks_on_disk_(CountRanksOnDisk(process, on_network_)),
      parts_(Environment(kLimitSetting.variable).empty() ? 10 : 2),
      is_first_rank_(
          RankList::Parse(process.traced_ranks).value_or(RankList()).CountBelow(process.rank) ==
          0) {
  // Sandboxes and valgrind complain about quotactl, so it is called only where there may be a
  // quota.
  if (on_lustre_ ? !is_first_rank_ : !HostHasQuotas()) return;
  const int opened = open(folder_.c_str(), O_RDONLY | O_DIRECTORY | O_CLOEXEC);
  if (opened < 0) return;
  if (on_lustre_ || RoomUnderQuota(opened) != Room{}) {
    descriptor_ = fcntl(opened, F_DUPFD_CLOEXEC, kLowestDescriptor);
    identity_ = FileIdentity(opened);
  }
  close(opened);
}

DiskBudget::~DiskBudget() {
  if (identity_.IsAt(descriptor_)) close(descriptor_);
}

// One rank asks the servers, and leaves the answer for the others as the text of a link.
Room DiskBudget::UnderLustreQuota(int descriptor) {
  const std::filesystem::path link = LaunchLink(folder_, "quota");
  std::error_code error;
  if (descriptor >= 0 && Clock::MonotonicNs() >= lustre_due_ns_) {
    lustre_due_ns_ = Clock::MonotonicNs() + kLustrePeriodNs;
    const Room room = RoomUnderLustreQuota(descriptor);
    const std::string newer = link.string() + "-new";
    std::filesystem::create_symlink(fmt::format("{}-{}", room.bytes, room.files), newer, error);
    std::filesystem::rename(newer, link, error);
  }
  const std::string text = std::filesystem::read_symlink(link, error);
  const size_t dash = text.find('-');
  if (dash == std::string::npos) return {};
  return Room{std::strtoull(text.c_str(), nullptr, 10),
              std::strtoull(&text[dash + 1], nullptr, 10)};
}

Room DiskBudget::UnderQuota() {
  const int descriptor = identity_.IsAt(descriptor_) ? descriptor_ : -1;
  if (on_lustre_) return UnderLustreQuota(descriptor);
  return descriptor >= 0 ? RoomUnderQuota(descriptor) : Room{};
}

Room DiskBudget::Share(uint64_t held_bytes) {
  const Room room = FreeRoom(folder_).Within(UnderQuota());
  return {(room.bytes / ranks_on_disk_ + held_bytes) / parts_, room.files / ranks_on_disk_ / 3};
}

}  // namespace libprof
