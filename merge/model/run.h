// A run as it lies on disk: who took part, and where each thread's chunks are.
#pragma once

#include <algorithm>
#include <filesystem>
#include <map>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include "merge/model/catalog.h"
#include "merge/model/tick_scale.h"
#include "merge/model/tracks.h"
#include "proto/activities.h"
#include "proto/buffer_layout.h"
#include "proto/messages.h"
#include "proto/totals.h"

namespace libprof {

// Where a message is.
struct FileRange {
  std::optional<uint32_t> segment_file;  // Nothing: the trace.
  uint64_t offset = 0;
  uint64_t bytes = 0;
  uint64_t checksum = 0;
  // Instead, the message itself: one made from a buffer, or one that may soon be dropped.
  std::string message;
};

struct ChunkEntry {
  FileRange frame;
  uint64_t sequence = 0;
  uint64_t begin_ticks = 0;
  uint64_t end_ticks = 0;
  uint64_t calls_before = 0;
  uint64_t calls = 0;

  uint64_t MostOperations() const { return kMaxInSeries * frame.bytes; }
};

struct ActivitiesEntry {
  FileRange frame;
  uint64_t records = 0;
  uint64_t earliest_ticks = 0;
};

// What a process recorded besides MPI.
struct ActivityTrace {
  std::vector<ActivitiesEntry> frames;   // By their earliest time, each once.
  std::vector<ActivitiesEntry> samples;  // Likewise, the sampler's. They are not among those.
  bool has_openmp = false;
  uint64_t lost = 0;
  uint64_t paused = 0;
  std::optional<GpuStatus> gpu;          // If it started CUDA.
  std::map<uint32_t, uint32_t> devices;  // An index into Run::devices for each of its ordinals.

  // Its parts in NCCL's communicators.
  struct Membership {
    uint64_t communicator = 0;
    uint32_t members = 0;
    uint32_t member_plus_one = 0;

    auto operator<=>(const Membership&) const = default;  // NOLINT(modernize-use-nullptr)
  };
  std::set<Membership> memberships;
  bool has_captures = false;  // Of NCCL's operations, into graphs.

  bool TracesGpu() const { return gpu && gpu->unavailable.empty(); }
};

struct ThreadTrace {
  uint32_t index = 0;  // Chunk.thread.
  uint32_t os_thread_id = 0;
  std::string name;
  std::vector<ChunkEntry> chunks;  // By sequence, each once.
  std::optional<OpenCall> open_call;
  std::optional<Shape> open_shape;  // Of the last chunk. If set, only the begin of open_call holds.
  uint32_t open_site = 0;           // The Catalog's, for an open_call with no open_shape.
  int32_t open_peer = kNoPeer;      // That of open_call, as the run's rank.
  std::optional<PendingOperations> pending;  // Set if it still held a buffer: it had not ended.
};

// A process's latest definition of a communicator. See Communicator in trace.proto.
struct KnownCommunicator {
  uint32_t id = 0;
  uint64_t key = 0;
  uint32_t size = 0;
  uint32_t rank = 0;
  uint32_t remote_size = 0;
  bool in_world_order = false;
  uint32_t collectives = 0;
  uint32_t side = 0;
};

// The middle of a trace, which was dropped to stay under the size limit.
struct Dropped {
  uint64_t begin_ticks = 0;
  uint64_t end_ticks = 0;
  uint64_t calls = 0;
  uint64_t activities = 0;
  Totals totals;
  bool short_of_room = false;  // The disk set the limit.
  std::string modules;         // A ModuleList, for the sites of `totals`.
};

struct RankTrace {
  std::filesystem::path path;
  ProcessInfo process;  // Its rank is the run's: spawned worlds follow the first.
  std::vector<LinkInfo> links;
  std::set<NoteInfo> notes;
  std::set<uint64_t> cancelled_sends;  // Their requests.
  uint32_t first_rank = 0;             // Of its world.
  std::vector<int32_t> linked_ranks;   // The run's rank for each peer past its world.
  std::vector<ThreadTrace> threads;
  // What its trace names, as the Catalog's ids in ascending order: the sites of its calls, and the
  // texts of its work on GPUs and of its ranges.
  std::vector<uint32_t> sites;
  std::vector<uint32_t> work_names;
  std::vector<uint32_t> range_names;
  std::vector<ClockPoint> clock_points;  // Of every chunk, in order of time.
  ClockPoint last_clock;
  std::optional<uint64_t> startup_ticks;  // When MPI_Init had returned.
  uint64_t end_ticks = 0;                 // The last that is known of it.
  TickScale ticks_since_start;            // From its CLOCK_MONOTONIC.
  TickScale scale;                        // Set by AlignClocks.
  ActivityTrace activities;
  // Set if the launcher gave it no rank of its own, but that of the process that it came from.
  std::optional<uint32_t> child_of;

  // By handle, each with its newest holder.
  std::map<uint64_t, KnownCommunicator> communicators;
  std::optional<Dropped> dropped;
  std::optional<Heartbeat> heartbeat;  // Until it has finished.
  ProgressSources progress_sources{};
  bool has_old_copies =
      false;  // Of its buffers, as of the heartbeat. The originals are out of reach.

  bool finished = false;  // It returned from MPI_Finalize or, with no MPI, it exited.
  bool exited = false;    // Its trace goes on to its exit.
  // Unless it is 0, a rank with no MPI exited with this status. Its trace is whole, its work is
  // not.
  uint8_t failure_status = 0;
  bool has_gaps = false;  // Calls are missing from before its last one.
  uint64_t lost_calls = 0;
  uint64_t paused_calls = 0;
  uint64_t overhead_ticks = 0;  // What recording cost it. 0: not known.
  bool ends_paused = false;     // Its last calls were left out.
  bool tail_unknown = false;    // Calls may be missing after its last one, and cannot be counted.

  const KnownCommunicator* ByHandle(uint64_t handle) const {
    const auto known = communicators.find(handle);
    return known != communicators.end() ? &known->second : nullptr;
  }

  // Where `id` is in one of those lists.
  static uint32_t IndexIn(const std::vector<uint32_t>& ids, uint32_t id) {
    return static_cast<uint32_t>(std::ranges::lower_bound(ids, id) - ids.begin());
  }

  // The run's rank for a peer as the trace has it.
  int32_t RunRank(int32_t peer) const {
    if (peer < 0) return peer;
    if (process.mpi_alone) return peer == 0 ? static_cast<int32_t>(process.rank) : kUnknownPeer;
    const auto number = static_cast<uint32_t>(peer);
    if (number < process.world_size) return static_cast<int32_t>(first_rank + number);
    const size_t linked = number - process.world_size;
    return linked < linked_ranks.size() ? linked_ranks[linked] : kUnknownPeer;
  }

  uint64_t TicksAt(uint64_t monotonic_ns) const {
    return process.start.ticks + static_cast<uint64_t>(ticks_since_start.Time(monotonic_ns));
  }

  int64_t TimeAt(uint64_t monotonic_ns) const { return scale.Time(TicksAt(monotonic_ns)); }

  // Whether no GPU work is missing from before its last, unless in a pause.
  bool HasAllGpuWork() const {
    const std::optional<GpuStatus>& gpu = activities.gpu;
    return activities.TracesGpu() && !dropped && activities.lost + activities.paused == 0 &&
           gpu->dropped + gpu->untimed == 0 && gpu->flaws.empty();
  }

  // From when on its GPU trace has a gap that never ends, if it has one.
  uint64_t GapTicks() const {
    const uint64_t ns = activities.gpu ? activities.gpu->gap_monotonic_ns : 0;
    return ns != 0 ? TicksAt(ns) : process.start.ticks;
  }

  // A child that has only marked ranges, as a DataLoader's worker may. Its ranges count, but its
  // time is no part of the run's: the rank that it serves stands for that.
  bool IsHelper() const { return child_of && threads.empty() && !activities.gpu; }
  // The length of the script's pauses that are only in the totals.
  uint64_t DroppedPauseTicks() const;
};

// A GPU, whatever its ranks call it.
struct Device {
  DeviceInfo info;
  std::string host;
  std::vector<uint32_t> ranks;  // Indices into Run::ranks, ascending.
};

struct Run {
  std::string id;
  std::filesystem::path folder;  // The first, if it is spread over several.
  uint32_t world_size = 0;       // Of all its worlds together. Children come after these ranks.
  std::vector<RankTrace> ranks;  // By rank; those that left no trace are absent.
  std::vector<uint32_t> missing_ranks;
  std::vector<uint32_t> unlisted_ranks;  // Left out by LIBPROF_RANKS, and not missing.
  std::vector<Device> devices;           // In order of their lowest ranks.
  std::vector<std::string> warnings;
  ClockQuality clocks;
  Catalog catalog;
  Tracks tracks;

  // An index into `ranks`.
  std::optional<uint32_t> Find(int32_t rank) const {
    const auto wanted = static_cast<uint32_t>(rank);
    return wanted < ranks.size() && ranks[wanted].process.rank == wanted ? wanted : Search(rank);
  }
  // The same, where some ranks have no trace.
  std::optional<uint32_t> Search(int32_t rank) const;
  // The Catalog's text for the ranges of that name, if the rank has any, or if any rank has.
  std::optional<uint32_t> FindRange(const RankTrace& rank, std::string_view name) const;
  std::optional<uint32_t> FindRange(std::string_view name) const;
  // Whether that rank, or any, has called libprof.pause().
  bool HasPauses(const RankTrace& rank) const;
  bool HasPauses() const;
  // Whether it has, and its trace has no other gap. The pauses' ranges then say exactly what is
  // lacking.
  bool HasOnlyPauses(const RankTrace& rank) const;
  // That of its first process that has one, or else empty.
  const std::string& Framework() const;
  bool HasFramework() const { return !Framework().empty(); }
  // Whether it has one, and no MPI.
  bool IsOfFramework() const { return !ranks.front().process.UsesMpi() && HasFramework(); }
  // When its last rank's trace ends.
  int64_t EndNs() const;
  uint64_t ChunkBytes() const;
  // What recording cost the mean rank, of those whose traces tell.
  std::optional<int64_t> OverheadNs() const;
  uint64_t ActivityBytes() const;
  uint64_t SampleBytes() const;
};

// run.cc says how, so that no other file need compile it.
std::string PackRun(const Run& run);
Run UnpackRun(std::string bytes);
std::string PackRanks(const std::vector<RankTrace>& ranks);
std::vector<RankTrace> UnpackRanks(std::string bytes);

}  // namespace libprof
