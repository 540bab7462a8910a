#include "merge/report/gpu_formatter.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

namespace libprof {
namespace {

// Registers are given out by the warp and shared memory by the block, each in whole units.
std::optional<double> Occupancy(const ActivityShape::Numbers& kernel, const DeviceInfo& device) {
  constexpr uint64_t kWarp = 32;
  constexpr uint64_t kRegisterUnit = 256;
  constexpr uint64_t kSharedUnit = 128;
  constexpr uint64_t kPartitions = 4;  // Each has its own registers.
  const auto units = [](uint64_t amount, uint64_t unit) { return (amount + unit - 1) / unit; };
  const uint64_t warps =
      units(uint64_t{kernel.block[0]} * kernel.block[1] * kernel.block[2], kWarp);
  const uint64_t most_warps = device.threads_per_processor / kWarp;
  if (warps == 0 || most_warps == 0) return std::nullopt;

  uint64_t blocks = std::min<uint64_t>(device.blocks_per_processor, most_warps / warps);
  if (const uint64_t per_warp = units(kernel.registers * kWarp, kRegisterUnit) * kRegisterUnit) {
    const uint64_t per_partition = device.registers_per_processor / kPartitions / per_warp;
    blocks = std::min(blocks, per_partition * kPartitions / warps);
  }
  const uint64_t shared = uint64_t{kernel.static_shared_bytes} + kernel.dynamic_shared_bytes +
                          device.reserved_shared_bytes;
  if (shared != 0) {
    blocks = std::min(
        blocks, device.shared_bytes_per_processor / (units(shared, kSharedUnit) * kSharedUnit));
  }
  return static_cast<double>(blocks * warps) / static_cast<double>(most_warps);
}

}  // namespace

std::string_view NameOf(Direction direction) {
  constexpr auto kNames =
      std::to_array<std::string_view>({"unknown", "host_to_device", "device_to_host",
                                       "device_to_device", "host_to_host", "peer_to_peer"});
  return kNames.at(static_cast<size_t>(direction));
}

std::string_view NameOf(MemoryKind memory) {
  constexpr auto kNames =
      std::to_array<std::string_view>({"unknown", "pageable", "pinned", "device", "managed"});
  return kNames.at(static_cast<size_t>(memory));
}

std::string NameOf(const Device& device) {
  return !device.info.name.empty() ? device.info.name : "unknown model";
}

std::vector<uint32_t> RanksOf(const Run& run, const Device& device) {
  std::vector<uint32_t> ranks;
  ranks.reserve(device.ranks.size());
  for (const uint32_t index : device.ranks) ranks.push_back(run.ranks[index].process.rank);
  return ranks;
}

std::string KernelDetails(const ActivityShape::Numbers& kernel, const DeviceInfo& device) {
  const std::optional<double> occupancy = Occupancy(kernel, device);
  return fmt::format("regs:{} static_shared:{} dynamic_shared:{} grid:{} block:{}{}",
                     kernel.registers, kernel.static_shared_bytes, kernel.dynamic_shared_bytes,
                     fmt::join(kernel.grid, ","), fmt::join(kernel.block, ","),
                     occupancy ? fmt::format(" occ_pct:{:g}", 100 * *occupancy) : "");
}

}  // namespace libprof
