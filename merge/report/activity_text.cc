#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>

#include "merge/base/formatter.h"
#include "merge/base/symbols.h"
#include "merge/report/diagnostics.h"
#include "merge/report/gpu_formatter.h"
#include "merge/report/report_text.h"
#include "merge/report/text_table.h"
#include "proto/text.h"

namespace libprof {
namespace {

constexpr size_t kMaxDeviceRows = 16;

// In the unit of nccl-tests and of makers' data sheets.
std::string Bandwidth(std::optional<double> bytes_per_s) {
  if (!bytes_per_s) return "-";
  return *bytes_per_s >= 1e8 ? fmt::format("{:.2f} GB/s", *bytes_per_s / 1e9)
                             : fmt::format("{:.2f} MB/s", *bytes_per_s / 1e6);
}

std::string Mean(const Tally& tally) {
  return Duration(static_cast<int64_t>(static_cast<uint64_t>(tally.time_ns) / tally.count));
}

Row NamedRow(const GpuSummary::Named& named) {
  return {Count(named.count), Duration(named.time_ns), Mean(named), Shortened(named.name)};
}

Row RegionRow(const ActivitySummary::Region& region) {
  return {Count(region.count), Duration(region.time_ns), Mean(region),
          (region.domain.empty() ? "" : Shortened(region.domain) + ": ") + Shortened(region.name) +
              (region.unfinished != 0 ? fmt::format(" ({} unfinished)", region.unfinished) : "")};
}

Row InRangeRow(const GpuSummary::InRange& range) {
  return {Count(range.count), Duration(range.time_ns), Duration(range.self_ns),
          (range.domain.empty() ? "" : Shortened(range.domain) + ": ") + Shortened(range.name)};
}

Row CopiesRow(const GpuSummary::Copies& copies) {
  std::string name(NameOf(copies.direction));
  std::ranges::replace(name, '_', ' ');
  return {name + (copies.pageable ? ", pageable" : ""), Count(copies.count), Size(copies.bytes),
          Duration(copies.time_ns), Bandwidth(copies.BytesPerSecond())};
}

std::string WhyIdle(const DeviceTime::Idle& idle) {
  std::array<std::pair<int64_t, const char*>, 7> causes{
      {{idle.mpi_ns, "host in MPI"},
       {idle.cuda_ns, "host in CUDA calls"},
       {idle.host_ns, "host code"},
       {idle.host_or_cuda_ns, "host code or CUDA calls"},
       {idle.launch_ns, "launching"},
       {idle.queued_ns, "work queued"},
       {idle.unknown_ns, "unknown"}}};
  std::ranges::stable_sort(causes, std::greater(), [](const auto& cause) { return cause.first; });
  std::vector<std::string> parts;
  for (const auto& [ns, cause] : causes) {
    const double share = Ratio(ns, idle.Total());
    if (share >= 0.1) parts.push_back(fmt::format("{} {:.0f}%", cause, 100 * share));
  }
  return fmt::format("{}", fmt::join(parts, ", "));
}

std::string DevicesSection(const Run& run, const GpuSummary& gpu) {
  std::vector<size_t> used;
  for (size_t at = 0; at < gpu.devices.size(); ++at) {
    if (gpu.devices[at]) used.push_back(at);
  }
  if (used.empty()) return "\nGPUs\n  CUDA was started, and no work on a GPU was recorded\n";
  const bool many = used.size() > kMaxDeviceRows;
  if (many) {
    std::ranges::stable_sort(used, std::greater(), [&](size_t at) {
      return Ratio(gpu.devices[at]->idle.Total(), gpu.devices[at]->Span());
    });
  }
  const auto cells = [&](size_t at) -> Row {
    const Device& device = run.devices[at];
    const DeviceTime& time = *gpu.devices[at];
    const int64_t span_ns = time.Span();
    return {Ranks(RanksOf(run, device)),
            device.host,
            fmt::format("{} {}", NameOf(device), UuidText(device.info.uuid).substr(0, 12)),
            Duration(span_ns),
            Percent(time.compute_ns, span_ns),
            Percent(time.CommunicationNs(), span_ns),
            Percent(time.copy_ns, span_ns),
            Percent(time.idle.Total(), span_ns),
            WhyIdle(time.idle)};
  };
  return Section(many ? "GPUs, the idlest first" : "GPUs, from their first work to their last",
                 {"<<<>>>>><",
                  {"used by", "host", "GPU", "span", "compute", "communication", "copies", "idle",
                   "why idle"}},
                 used, cells, kMaxDeviceRows);
}

std::string GapLines(const std::vector<GpuSummary::Gap>& gaps) {
  std::vector<uint32_t> ranks;
  int64_t first_ns = kNeverNs;
  int64_t last_ns = 0;
  bool is_broken = false;
  for (const GpuSummary::Gap& gap : gaps) {
    const bool is_again = !ranks.empty() && ranks.back() == gap.rank;
    if (!is_again) ranks.push_back(gap.rank);
    is_broken = is_broken || is_again;
    first_ns = std::min(first_ns, gap.begin_ns);
    last_ns = std::max(last_ns, gap.end_ns.value_or(kNeverNs));
  }
  if (ranks.empty()) return "";
  return fmt::format("  CUDA is {}not traced on {} after {}{}: see the warnings\n",
                     is_broken ? "at times " : "", Ranks(ranks),
                     Duration(std::max<int64_t>(first_ns, 0)),
                     last_ns != kNeverNs && !is_broken ? " and until " + Duration(last_ns) : "");
}

std::string KernelsSection(const std::vector<GpuSummary::Named>& kernels) {
  std::vector<std::string> names(std::min(kernels.size(), kMaxRows));
  for (size_t at = 0; at < names.size(); ++at) names[at] = kernels[at].name;
  const std::vector<std::string> labels = KernelLabels(names);
  return Section("Kernels, all GPUs", {">>><", {"count", "time", "mean", "kernel"}}, kernels,
                 [&](const GpuSummary::Named& kernel) {
                   Row row = NamedRow(kernel);
                   row.back() = labels[static_cast<size_t>(&kernel - kernels.data())];
                   if (!kernel.library.empty() && kernel.library != "NCCL")
                     row.back() += " (communication)";
                   return row;
                 });
}

std::string GpuSections(const Run& run, const GpuSummary& gpu) {
  return DevicesSection(run, gpu) + GapLines(gpu.gaps) + KernelsSection(gpu.kernels) +
         (gpu.graphs.count != 0
              ? fmt::format("  and {} traced whole, in {}\n", Count(gpu.graphs.count, "graph"),
                            Duration(gpu.graphs.time_ns))
              : "") +
         Section("GPU work, by the ranges that launched it",
                 {">>><", {"count", "time", "self", "range"}}, gpu.ranges, InRangeRow) +
         Section("Copies", {"<>>>>", {"direction", "count", "size", "time", "bandwidth"}},
                 gpu.copies, CopiesRow) +
         Section(gpu.kernels_only ? "CUDA launches, all ranks" : "CUDA calls, all ranks",
                 {">>><", {"count", "time", "mean", "function"}}, gpu.calls, NamedRow);
}

Row OperationsRow(const NcclSummary::Row& row) {
  return {
      std::string(row.Name()),
      row.members != 0 ? Count(row.members) : "-",
      Size(row.min_bytes) + (row.max_bytes != row.min_bytes ? " to " + Size(row.max_bytes) : ""),
      Count(row.all.count),
      row.timed.count != 0 ? Duration(row.timed.time_ns) : "-",
      Bandwidth(row.algorithm_bytes_per_s),
      Bandwidth(row.bus_bytes_per_s)};
}

std::string NcclSections(const NcclSummary& nccl, const std::optional<GpuSummary>& gpu) {
  std::string text =
      Section("NCCL, timed from the last rank's arrival",
              {"<>>>>>>", {"operation", "ranks", "size", "count", "time", "algorithm", "bus"}},
              nccl.rows, OperationsRow);
  text +=
      fmt::format("  {} matched across ranks and {} unmatched; {} with no kernel in the trace\n",
                  Count(nccl.matched), Count(nccl.unmatched), Count(nccl.without_kernel, "call"));
  if (const std::optional<double> overlap = gpu ? gpu->Overlap() : std::nullopt) {
    text +=
        fmt::format("  {:.1f}% of the time in NCCL's kernels overlapped compute\n", 100 * *overlap);
  }
  return text + Section("Last to arrive in NCCL", {">>>", {"rank", "times", "others waited"}},
                        nccl.latecomers, [](const NcclSummary::Latecomer& late) -> Row {
                          return {std::to_string(late.rank), Count(late.count),
                                  late.waited_ns ? Duration(*late.waited_ns) : "-"};
                        });
}

}  // namespace

std::string ActivitySections(const Run& run, const ActivitySummary& summary) {
  std::string text = Section(run.HasFramework() ? "Ranges, all ranks" : "NVTX ranges, all ranks",
                             {">>><", {"count", "time", "mean", "range"}}, summary.regions,
                             RegionRow, 2 * kMaxRows) +
                     Section(run.HasFramework() ? "Marks, all ranks" : "NVTX marks, all ranks",
                             {"><", {"count", "mark"}}, summary.marks,
                             [](const ActivitySummary::Region& mark) -> Row {
                               return {Count(mark.count), Shortened(mark.name)};
                             });
  if (summary.gpu) {
    text += GpuSections(run, *summary.gpu);
  } else if (summary.HasAny() || run.ranks.front().activities.gpu) {
    text += fmt::format("\nGPUs\n  not traced: {}\n", Printable(Explain(summary.gpu_unavailable)));
  }
  return summary.nccl ? text + NcclSections(*summary.nccl, summary.gpu) : text;
}

}  // namespace libprof
