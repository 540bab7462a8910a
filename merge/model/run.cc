#include "merge/model/run.h"

#include <algorithm>

#include "merge/base/pack.h"
#include "proto/training.h"

namespace libprof {

LIBPROF_PACK(FileRange, segment_file, offset, bytes, checksum, message)
LIBPROF_PACK(ChunkEntry, frame, sequence, begin_ticks, end_ticks, calls_before, calls)
LIBPROF_PACK(ActivitiesEntry, frame, records, earliest_ticks)
LIBPROF_PACK(DeviceInfo, ordinal, uuid, name, threads, blocks, registers, shared, reserved,
             processors, clock, major, minor, bandwidth)
LIBPROF_PACK(UnfinishedWork, kind, name, device, stream, monotonic_ns, queued)
LIBPROF_PACK(GpuStatus, unavailable, devices, version, dropped, untimed, gap_ns, gap_reason, ended,
             pool_owner, gap_is_pause, flaws, pauses, kernels_only, unfinished, unfinished_count)
LIBPROF_PACK(ActivityTrace, frames, samples, has_openmp, lost, paused, gpu, devices, memberships,
             has_captures)
LIBPROF_PACK(ThreadTrace, index, os_thread_id, name, chunks, open_call, open_shape, open_site,
             open_peer, pending)
LIBPROF_PACK(TotalKey, kind, variant, special_memory, monotonic, name, detail)
LIBPROF_PACK(Dropped, begin_ticks, end_ticks, calls, activities, totals, short_of_room, modules)
LIBPROF_PACK(ProcessInfo, id, launch_id, rank, world_size, host, pid, command, mpi_library, mpi_abi,
             clock_domain, start, start_unix_ns, world, mpi_alone, gpu_unavailable, ancestors,
             age_ns, traced_ranks, has_window, size_limit, summary_mode, name, tags, invocation,
             git_commit, git_branch, libraries, from_outside, keeps_secrets, framework)
LIBPROF_PACK(NoteInfo, kind, module)
LIBPROF_PACK(RankTrace, path, process, links, notes, cancelled_sends, first_rank, linked_ranks,
             threads, sites, work_names, range_names, clock_points, last_clock, startup_ticks,
             end_ticks, ticks_since_start, scale, activities, child_of, communicators, dropped,
             heartbeat, progress_sources, has_old_copies, finished, exited, failure_status,
             has_gaps, lost_calls, paused_calls, overhead_ticks, ends_paused, tail_unknown)

LIBPROF_PACK(Device, info, host, ranks)
LIBPROF_PACK(ClockQuality::Clock, host, ranks, offset_ns, drift, uncertainty_ns)
LIBPROF_PACK(ClockQuality, clocks, uncertainty_ns, repair_ns, passes, diagnostics)
LIBPROF_PACK(Run, id, folder, world_size, ranks, missing_ranks, unlisted_ranks, devices, warnings,
             clocks, catalog, tracks)

std::string PackRun(const Run& run) { return Pack(run); }
Run UnpackRun(std::string bytes) { return Unpack<Run>(std::move(bytes)); }
std::string PackRanks(const std::vector<RankTrace>& ranks) { return Pack(ranks); }
std::vector<RankTrace> UnpackRanks(std::string bytes) {
  return Unpack<std::vector<RankTrace>>(std::move(bytes));
}

std::optional<uint32_t> Run::Search(int32_t rank) const {
  if (rank < 0) return std::nullopt;
  const auto wanted = static_cast<uint32_t>(rank);
  const auto found = std::ranges::lower_bound(
      ranks, wanted, {}, [](const RankTrace& trace) { return trace.process.rank; });
  if (found == ranks.end() || found->process.rank != wanted) return std::nullopt;
  return static_cast<uint32_t>(found - ranks.begin());
}

std::optional<uint32_t> Run::FindRange(const RankTrace& rank, std::string_view name) const {
  const auto found = std::ranges::find_if(
      rank.range_names, [&](uint32_t text) { return catalog.text(text) == name; });
  return found != rank.range_names.end() ? std::optional(*found) : std::nullopt;
}

std::optional<uint32_t> Run::FindRange(std::string_view name) const {
  for (const RankTrace& rank : ranks) {
    if (const std::optional<uint32_t> text = FindRange(rank, name)) return text;
  }
  return std::nullopt;
}

uint64_t RankTrace::DroppedPauseTicks() const {
  if (!dropped) return 0;
  const auto total = dropped->totals.find(TotalKey{.kind = ActivityKind::kRange,
                                                   .name = std::string(kPauseRange),
                                                   .detail = std::string(kPhaseDomain)});
  return total != dropped->totals.end() ? total->second.time : 0;
}

bool Run::HasPauses(const RankTrace& rank) const {
  return FindRange(rank, kPauseRange) || rank.DroppedPauseTicks() != 0;
}

bool Run::HasOnlyPauses(const RankTrace& rank) const {
  return !rank.dropped && rank.lost_calls == 0 && HasPauses(rank);
}

bool Run::HasPauses() const {
  return std::ranges::any_of(ranks, [&](const RankTrace& rank) { return HasPauses(rank); });
}

int64_t Run::EndNs() const {
  int64_t end_ns = 0;
  for (const RankTrace& rank : ranks) end_ns = std::max(end_ns, rank.scale.Time(rank.end_ticks));
  return end_ns;
}

const std::string& Run::Framework() const {
  static const std::string none;
  const auto found = std::ranges::find_if(
      ranks, [](const RankTrace& rank) { return !rank.process.framework.empty(); });
  return found != ranks.end() ? found->process.framework : none;
}

std::optional<int64_t> Run::OverheadNs() const {
  double sum_ns = 0;
  int known = 0;
  for (const RankTrace& rank : ranks) {
    if (rank.overhead_ticks == 0 || rank.child_of) continue;
    sum_ns += static_cast<double>(rank.scale.Length(rank.overhead_ticks));
    ++known;
  }
  if (known == 0) return std::nullopt;
  return static_cast<int64_t>(std::min(sum_ns / known, 9e18));
}

uint64_t Run::ChunkBytes() const {
  uint64_t bytes = 0;
  for (const RankTrace& rank : ranks) {
    for (const ThreadTrace& thread : rank.threads) {
      for (const ChunkEntry& chunk : thread.chunks) bytes += chunk.frame.bytes;
    }
  }
  return bytes;
}

uint64_t Run::SampleBytes() const {
  uint64_t bytes = 0;
  for (const RankTrace& rank : ranks) {
    for (const ActivitiesEntry& place : rank.activities.samples) bytes += place.frame.bytes;
  }
  return bytes;
}

uint64_t Run::ActivityBytes() const {
  uint64_t bytes = 0;
  for (const RankTrace& rank : ranks) {
    for (const ActivitiesEntry& place : rank.activities.frames) bytes += place.frame.bytes;
  }
  return bytes;
}

}  // namespace libprof
