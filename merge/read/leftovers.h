// Reads what a live or killed process has in its buffers and not yet in its trace.
#pragma once

#include <filesystem>
#include <vector>

#include "proto/buffer_snapshot.h"

namespace libprof {

struct Leftover {
  uint64_t process_id = 0;
  BufferSnapshot snapshot;
};

struct LeftHeartbeat {
  uint64_t process_id = 0;
  Heartbeat heartbeat{};
  ProgressSources progress_sources{};
  uint64_t overhead_ticks = 0;
  std::string process;  // Its Process message.
  std::string local_path;
  std::string trace_path;  // As the process knew it. Empty unless it has a local_path.
};

struct Leftovers {
  bool exists = false;
  bool has_buffers = false;
  bool damaged = false;
  bool are_copies = false;  // As old as the heartbeat, since the originals are out of reach.
  std::vector<Leftover> buffers;
  std::optional<LeftHeartbeat> heartbeat;
};

// Read these before the trace: a chunk sealed in between is then seen twice, and not missed. What
// a dead process has left on this node is moved into its run, if that can be written to.
Leftovers ReadLeftovers(const std::filesystem::path& trace_path, uint64_t process_id);

}  // namespace libprof
