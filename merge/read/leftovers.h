// Reads what a live or killed process has in its buffers and not yet in its trace.
#pragma once

#include <filesystem>
#include <optional>
#include <string>
#include <vector>

#include "proto/buffer_layout.h"

namespace libprof {

struct Leftover {
  uint64_t process_id = 0;
  std::string chunk;  // A whole Chunk message.
  std::optional<OpenCall> open_call;
  std::optional<Shape> open_shape;
};

struct Leftovers {
  bool present = false;
  bool damaged = false;
  std::vector<Leftover> buffers;
};

std::filesystem::path BuffersPath(const std::filesystem::path& trace_path);

// Read these before the trace: a chunk sealed in between is then seen twice, and not missed.
Leftovers ReadLeftovers(const std::filesystem::path& trace_path);

}  // namespace libprof
