#pragma once

#include <optional>
#include <string>

#include "proto/buffer_layout.h"
#include "proto/framing.h"

namespace libprof {

// What a buffer's thread had committed, taken by somebody else.
struct BufferSnapshot {
  FrameKind kind = FrameKind::kChunk;
  std::string message;   // A whole Chunk or Activities.
  bool empty = true;     // Of events.
  bool paused = false;   // Its events are not to be kept.
  uint64_t records = 0;  // Calls or activities.
  std::optional<OpenCall> open_call;
  std::optional<Shape> open_shape;  // If set, only the begin of open_call holds.
  PendingOperations pending{};
};

// Nothing if the buffer is idle. Throws DecodeError if it is damaged.
std::optional<BufferSnapshot> TakeSnapshot(const Buffer& buffer);

// For BufferHeader::checksum, which must be 0 meanwhile.
uint64_t ChecksumOf(const Buffer& buffer);

}  // namespace libprof
