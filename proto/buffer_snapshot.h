#pragma once

#include <optional>
#include <string>

#include "proto/buffer_layout.h"

namespace libprof {

// What a buffer's thread had committed, taken by somebody else.
struct BufferSnapshot {
  std::string definitions;  // A Chunk message with no events and no end.
  std::string events;
  uint64_t end_ticks = 0;
  uint64_t calls = 0;
  std::optional<OpenCall> open_call;
  std::optional<Shape> open_shape;  // If set, only the begin of open_call holds.
};

// Nothing if the buffer is idle or paused. Throws DecodeError if it is damaged.
std::optional<BufferSnapshot> TakeSnapshot(const Buffer& buffer);

}  // namespace libprof
