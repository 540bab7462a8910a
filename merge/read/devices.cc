#include "merge/read/devices.h"

#include <fmt/format.h>

#include "merge/base/formatter.h"
#include "merge/base/symbols.h"
#include "proto/settings.h"

namespace libprof {
namespace {

void NoteUnfinished(Run& run) {
  std::vector<uint32_t> ranks;
  std::string first;
  uint64_t count = 0;
  for (const RankTrace& trace : run.ranks) {
    const std::optional<GpuStatus>& gpu = trace.activities.gpu;
    if (!gpu || gpu->unfinished.empty()) continue;
    if (ranks.empty()) first = TextFor(gpu->unfinished.front());
    ranks.push_back(trace.process.rank);
    count += gpu->unfinished_count;
  }
  if (ranks.empty()) return;
  run.warnings.push_back(fmt::format(
      "GPU work of {} was unfinished where the trace ends: {}{}. The totals lack its time.",
      Ranks(ranks), first, count > 1 ? fmt::format(" and {} more", Count(count - 1)) : ""));
}

}  // namespace

std::string TextFor(const UnfinishedWork& work) {
  if (work.kind == ActivityKind::kKernel) return "the kernel " + KernelLabel(work.name);
  return fmt::format("a {}", NameOfWork(work.kind));
}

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
  using RanksByText = std::map<std::string, std::vector<uint32_t>>;
  RanksByText untraced;
  RanksByText gaps;
  RanksByText pauses;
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
    std::set<std::string> flaws = gpu.flaws;
    if (!gpu.gap_reason.empty() && !gpu.gap_is_pause) flaws.insert(gpu.gap_reason);
    for (const std::string& flaw : flaws) gaps[flaw].push_back(rank);
    for (const std::string& cause : gpu.pauses) pauses[cause].push_back(rank);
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
  for (const auto& [cause, ranks] : pauses) {
    run.warnings.push_back(fmt::format(
        "{} paused the GPU trace of {}. The totals lack what ran meanwhile.", cause, Ranks(ranks)));
  }
  NoteUnfinished(run);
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
