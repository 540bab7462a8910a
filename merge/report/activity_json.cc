#include "merge/report/diagnostics.h"
#include "merge/report/gpu_formatter.h"
#include "merge/report/report_json.h"

namespace libprof {
namespace {

Json NamedEntry(const GpuSummary::Named& named) {
  return {{"name", named.name}, {"count", named.count}, {"time_s", Seconds(named.time_ns)}};
}

Json KernelEntry(const GpuSummary::Named& kernel) {
  Json entry = NamedEntry(kernel);
  if (!kernel.library.empty()) entry["communication"] = kernel.library;
  return entry;
}

Json InRangeEntry(const GpuSummary::InRange& range) {
  return {{"name", range.name},
          {"domain", range.domain},
          {"count", range.count},
          {"time_s", Seconds(range.time_ns)},
          {"self_s", Seconds(range.self_ns)}};
}

Json CopiesEntry(const GpuSummary::Copies& copies) {
  Json entry{{"direction", NameOf(copies.direction)},
             {"pageable", copies.pageable},
             {"count", copies.count},
             {"bytes", copies.bytes},
             {"time_s", Seconds(copies.time_ns)}};
  Set(entry, "bytes_per_s", copies.BytesPerSecond(), "bandwidth_unavailable", "they took no time");
  return entry;
}

Json IdleEntry(const DeviceTime::Idle& idle, bool kernels_only) {
  Json entry{{"mpi_s", Seconds(idle.mpi_ns)}};
  Set(entry, "cuda_s", If(!kernels_only, Seconds(idle.cuda_ns)), "cuda_unavailable", kKernelsOnly);
  Set(entry, "host_s", If(!kernels_only, Seconds(idle.host_ns)), "host_unavailable", kKernelsOnly);
  if (kernels_only) {
    entry["host_or_cuda_s"] = Seconds(idle.host_or_cuda_ns + idle.host_ns + idle.cuda_ns);
  }
  entry.update({{"launch_s", Seconds(idle.launch_ns)},
                {"queued_s", Seconds(idle.queued_ns)},
                {"unknown_s", Seconds(idle.unknown_ns)}});
  return entry;
}

Json DeviceEntry(const Run& run, const Device& device, const DeviceTime& time, bool kernels_only) {
  const DeviceTime::Idle& idle = time.idle;
  Json entry;
  Set(entry, "uuid", If(!device.info.uuid.empty(), UuidText(device.info.uuid)), "uuid_unavailable",
      "the driver did not give it");
  entry.update({{"name", NameOf(device)},
                {"host", device.host},
                {"ranks", RanksOf(run, device)},
                {"span_s", Seconds(time.Span())},
                {"compute_s", Seconds(time.compute_ns)},
                {"communication_s", Seconds(time.CommunicationNs())},
                {"nccl_s", Seconds(time.nccl_ns)},
                {"copy_s", Seconds(time.copy_ns)},
                {"idle_s", Seconds(idle.Total())},
                {"overlap_s", Seconds(time.overlap_ns)},
                {"idle", IdleEntry(idle, kernels_only)}});
  return entry;
}

Json GapEntry(const GpuSummary::Gap& gap) {
  Json entry{{"rank", gap.rank}, {"from_s", Seconds(gap.begin_ns)}};
  Set(entry, "to_s", If(gap.end_ns.has_value(), Seconds(gap.end_ns.value_or(0))), "to_unavailable",
      "it lasts to the end");
  entry.update({{"reason", gap.reason}, {"pause", gap.is_pause}});
  return entry;
}

Json Unfinished(const Run& run) {
  Json all = Json::array();
  for (const RankTrace& rank : run.ranks) {
    if (!rank.activities.gpu) continue;
    for (const UnfinishedWork& work : rank.activities.gpu->unfinished) {
      Json entry{{"rank", rank.process.rank}, {"from_s", Seconds(rank.TimeAt(work.monotonic_ns))}};
      entry.update(UnfinishedEntry(work));
      all.push_back(std::move(entry));
    }
  }
  return all;
}

Json GpuSection(const Run& run, const GpuSummary& gpu) {
  Json devices = Json::array();
  for (size_t at = 0; at < gpu.devices.size(); ++at) {
    if (!gpu.devices[at]) continue;
    devices.push_back(DeviceEntry(run, run.devices[at], *gpu.devices[at], gpu.kernels_only));
  }
  const auto timed = [](const Tally& tally) {
    return Json{{"count", tally.count}, {"time_s", Seconds(tally.time_ns)}};
  };
  const auto sized = [](const Tally& tally) {
    return Json{{"count", tally.count}, {"bytes", tally.bytes}};
  };
  Json memsets = timed(gpu.memsets);
  memsets["bytes"] = gpu.memsets.bytes;
  Json section{{"devices", std::move(devices)},
               {"kernels", List(gpu.kernels, KernelEntry)},
               {"ranges", List(gpu.ranges, InRangeEntry)},
               {"copies", List(gpu.copies, CopiesEntry)},
               {"memsets", std::move(memsets)},
               {"graphs", timed(gpu.graphs)},
               {"calls", List(gpu.calls, NamedEntry)},
               {"synchronisations", timed(gpu.synchronisations)},
               {"allocations", sized(gpu.allocations)},
               {"releases", sized(gpu.releases)},
               {"pool_operations", gpu.pool_operations.count},
               {"without_launch", gpu.without_launch},
               {"dropped_records", gpu.dropped},
               {"untimed_records", gpu.untimed},
               {"gaps", List(gpu.gaps, GapEntry)},
               {"gap_count", gpu.gap_count},
               {"unfinished", Unfinished(run)}};
  if (!gpu.kernels_only) return section;
  for (const std::string key : {"synchronisations", "allocations", "releases", "pool_operations"}) {
    section[key] = nullptr;
    section[key + "_unavailable"] = kKernelsOnly;
  }
  return section;
}

constexpr std::string_view kNoKernels = "no kernel of these operations was traced";

Json OperationsEntry(const NcclSummary::Row& row) {
  constexpr std::string_view kNoSize = "NCCL did not give the communicator's size";
  const bool timed = row.timed.count != 0;
  Json entry{{"name", row.Name()}};
  Set(entry, "ranks", If(row.members != 0, row.members), "ranks_unavailable", kNoSize);
  entry.update({{"min_bytes", row.min_bytes},
                {"max_bytes", row.max_bytes},
                {"count", row.all.count},
                {"bytes", row.all.bytes},
                {"timed_count", row.timed.count}});
  Set(entry, "time_s", If(timed, Seconds(row.timed.time_ns)), "time_unavailable", kNoKernels);
  const std::string_view reason = timed && row.members == 0 ? kNoSize : kNoKernels;
  Set(entry, "algorithm_bytes_per_s", row.algorithm_bytes_per_s, "bandwidth_unavailable", reason);
  Set(entry, "bus_bytes_per_s", row.bus_bytes_per_s, "bandwidth_unavailable", reason);
  return entry;
}

Json LatecomerEntry(const NcclSummary::Latecomer& late) {
  Json entry{{"rank", late.rank}, {"count", late.count}};
  Set(entry, "waited_s", If(late.waited_ns.has_value(), Seconds(late.waited_ns.value_or(0))),
      "waited_unavailable", kNoKernels);
  return entry;
}

Json NcclSection(const NcclSummary& nccl, const std::optional<GpuSummary>& gpu) {
  Json section{{"matched", nccl.matched},
               {"unmatched", nccl.unmatched},
               {"without_kernel", nccl.without_kernel},
               {"operations", List(nccl.rows, OperationsEntry)},
               {"last_to_arrive", List(nccl.latecomers, LatecomerEntry)}};
  Set(section, "overlap", gpu ? gpu->Overlap() : std::nullopt, "overlap_unavailable", kNoKernels);
  return section;
}

}  // namespace

Json UnfinishedEntry(const UnfinishedWork& work) {
  return {{"kind", NameOfWork(work.kind)},
          {"name", work.name},
          {"stream", work.stream},
          {"queued", work.queued}};
}

void AddActivities(const Run& run, const ActivitySummary& summary, Json& report) {
  using Region = ActivitySummary::Region;
  report["regions"] = List(summary.regions, [](const Region& region) {
    return Json{{"name", region.name},
                {"domain", region.domain},
                {"count", region.count},
                {"time_s", Seconds(region.time_ns)},
                {"unfinished", region.unfinished}};
  });
  report["marks"] = List(summary.marks, [](const Region& mark) {
    return Json{{"name", mark.name}, {"domain", mark.domain}, {"count", mark.count}};
  });
  report["gpu"] = summary.gpu ? GpuSection(run, *summary.gpu) : Json();
  if (!summary.gpu) report["gpu_unavailable"] = Explain(summary.gpu_unavailable);
  report["nccl"] = summary.nccl ? NcclSection(*summary.nccl, summary.gpu) : Json();
  if (!summary.nccl) report["nccl_unavailable"] = "no operation of NCCL's was seen";
}

}  // namespace libprof
