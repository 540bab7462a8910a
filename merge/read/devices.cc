#include "merge/read/devices.h"

#include <fmt/format.h>

#include "merge/base/words.h"
#include "proto/settings.h"

namespace libprof {

void FindDevices(Run& run) {
  std::map<std::string, uint32_t> by_uuid;
  for (uint32_t index = 0; index < run.ranks.size(); ++index) {
    RankTrace& rank = run.ranks[index];
    if (!rank.activities.gpu) continue;
    std::vector<DeviceInfo>& own = rank.activities.gpu->devices;
    std::ranges::sort(own, {}, &DeviceInfo::ordinal);
    for (const DeviceInfo& info : own) {
      auto id = static_cast<uint32_t>(run.devices.size());
      if (!info.uuid.empty()) id = by_uuid.try_emplace(info.uuid, id).first->second;
      if (id == run.devices.size()) run.devices.push_back({info, rank.process.host});
      std::vector<uint32_t>& users = run.devices[id].ranks;
      if (users.empty() || users.back() != index) users.push_back(index);
      rank.activities.devices[info.ordinal] = id;
    }
  }
}

void NoteGpuLosses(Run& run) {
  std::map<std::string, std::vector<uint32_t>> untraced;
  std::map<std::string, std::vector<uint32_t>> gaps;
  std::vector<uint32_t> unended;
  std::vector<uint32_t> losers;
  uint64_t dropped = 0;
  uint64_t untimed = 0;
  for (const RankTrace& trace : run.ranks) {
    if (!trace.activities.gpu) continue;
    const GpuStatus& gpu = *trace.activities.gpu;
    const uint32_t rank = trace.process.rank;
    // A user who has switched it off needs no warning.
    if (!gpu.unavailable.empty() && !gpu.unavailable.starts_with(kCuptiSetting.variable)) {
      untraced[gpu.unavailable].push_back(rank);
    }
    if (!gpu.gap_reason.empty()) gaps[gpu.gap_reason].push_back(rank);
    if (!gpu.ended) unended.push_back(rank);
    if (gpu.dropped + gpu.untimed != 0) losers.push_back(rank);
    dropped += gpu.dropped;
    untimed += gpu.untimed;
  }
  for (const auto& [reason, ranks] : untraced) {
    run.warnings.push_back(fmt::format("CUDA was not traced on {}: {}.", Ranks(ranks), reason));
  }
  for (const auto& [reason, ranks] : gaps) {
    run.warnings.push_back(fmt::format("the GPU trace of {} has a gap: {}.", Ranks(ranks), reason));
  }
  if (!unended.empty()) {
    run.warnings.push_back(fmt::format(
        "the GPU trace of {} lacks its last moment: CUPTI still had those records when the process "
        "stopped or was read.",
        Ranks(unended)));
  }
  if (!losers.empty()) {
    run.warnings.push_back(fmt::format(
        "of the GPU records of {}, {} were dropped for lack of room and {} had no usable time. The "
        "totals lack them, and count their time as idle.",
        Ranks(losers), Count(dropped), Count(untimed)));
  }
}

}  // namespace libprof
