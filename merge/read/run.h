// A run as it lies on disk: who took part, and where each thread's chunks are.
#pragma once

#include <algorithm>
#include <filesystem>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include "merge/read/tick_scale.h"
#include "proto/buffer_layout.h"
#include "proto/messages.h"

namespace libprof {

struct ChunkPlace {
  uint64_t sequence = 0;
  uint64_t begin_ticks = 0;
  uint64_t end_ticks = 0;
  uint64_t calls_before = 0;
  uint64_t calls = 0;
  uint64_t offset = 0;  // Of its frame in the trace.
  uint64_t bytes = 0;
  std::string leftover;  // Instead, the Chunk message made from a buffer that was never sealed.
};

struct ThreadTrace {
  uint32_t index = 0;  // Chunk.thread.
  uint32_t os_thread_id = 0;
  std::string name;
  std::vector<ChunkPlace> chunks;  // By sequence, each once.
  std::optional<OpenCall> open_call;
  std::optional<Shape> open_shape;  // Of the last chunk. If set, only the begin of open_call holds.
};

struct RankTrace {
  std::filesystem::path path;
  ProcessInfo process;  // Its rank is the run's: spawned worlds follow the first.
  std::vector<LinkInfo> links;
  std::set<uint64_t> cancelled_sends;  // Their requests.
  uint32_t first_rank = 0;             // Of its world.
  std::vector<int32_t> linked_ranks;   // The run's rank for each peer past its world.
  std::vector<ThreadTrace> threads;
  std::vector<ClockPoint> clock_points;  // Of every chunk, in order of time.
  ClockPoint last_clock;
  TickScale scale;  // Set by AlignClocks.

  bool finished = false;  // It returned from MPI_Finalize.
  bool has_gaps = false;  // Calls are missing from before its last one.
  uint64_t lost_calls = 0;
  uint64_t paused_calls = 0;
  bool tail_unknown = false;  // Calls may be missing after its last one, and cannot be counted.

  // The run's rank for a peer as the trace has it.
  int32_t RunRank(int32_t peer) const {
    if (peer < 0) return peer;
    const auto number = static_cast<uint32_t>(peer);
    if (number < process.world_size) return static_cast<int32_t>(first_rank + number);
    const size_t linked = number - process.world_size;
    return linked < linked_ranks.size() ? linked_ranks[linked] : kUnknownPeer;
  }
};

struct Run {
  std::string id;
  std::filesystem::path folder;  // The first, if it is spread over several.
  uint32_t world_size = 0;       // Of all its worlds together.
  std::vector<RankTrace> ranks;  // By rank; those that left no trace are absent.
  std::vector<uint32_t> missing_ranks;
  std::vector<std::string> warnings;
  ClockQuality clocks;

  // An index into `ranks`.
  std::optional<uint32_t> Find(int32_t rank) const;
  uint64_t ChunkBytes() const;
};

// Checks every frame, and turns what is damaged or missing into warnings. Throws an Error if no
// trace is usable, or if one is of a newer format.
Run LoadRun(const std::vector<std::filesystem::path>& folders);

}  // namespace libprof
