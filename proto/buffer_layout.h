// The layout of rank-<n>.buffers: a Buffer per recording thread, mapped into the process so that
// the kernel keeps it when the process dies.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <limits>

#include "proto/events.h"

namespace libprof {

inline constexpr uint64_t kBufferMagic = 0x0a666675626f7270;  // "probuff\n"

// Padded with zeros, and not terminated when it is full.
using FunctionName = std::array<char, 32>;

// Stands in OpenCall for a peer or tag that the function does not take.
inline constexpr int32_t kNoArgument = std::numeric_limits<int32_t>::min();

// The call that a thread is in, with the program's own arguments: they cannot be looked into
// before the call has accepted them.
struct OpenCall {
  FunctionName function;
  uint64_t begin_ticks;
  uint64_t return_address;
  uint64_t communicator_handle;  // 0: none.
  int32_t peer;                  // A rank in the communicator; below 0, the ABI's special values.
  int32_t tag;
};

// Says what in a buffer is whole. It is stored last and in one piece, so a reader that finds the
// buffer after a kill sees no half of anything.
struct CommitWord {
  static constexpr int kDefinitionsShift = 20;
  static constexpr int kShapeShift = 40;
  static constexpr uint64_t kFieldMask = (uint64_t{1} << kDefinitionsShift) - 1;
  static constexpr uint64_t kPaused = uint64_t{1} << 61;   // The events are not to be kept.
  static constexpr uint64_t kInCall = uint64_t{1} << 62;   // BufferHeader::open_call holds.
  static constexpr uint64_t kPolling = uint64_t{1} << 63;  // BufferHeader::polls holds.

  static size_t EventBytes(uint64_t word) { return word & kFieldMask; }
  static size_t DefinitionBytes(uint64_t word) { return word >> kDefinitionsShift & kFieldMask; }
  // If not 0, the open call repeats this shape of the chunk, and of OpenCall only the begin holds.
  static uint32_t OpenShape(uint64_t word) { return word >> kShapeShift & kFieldMask; }
};

struct BufferHeader {
  uint64_t magic;
  uint64_t format_version;
  uint64_t process_id;  // Process.id of the trace that this belongs to.
  uint64_t generation;  // Changes whenever the buffer is emptied, for readers of a live process.
  uint64_t commit;      // A CommitWord.
  std::array<uint64_t, 3> reserved;
  OpenCall open_call;
  PollRun polls;  // Follows the last record of the event stream.
};

// `data` holds the chunk's event stream from its start upward, and the chunk's other fields, as
// protobuf, from its end downward.
struct Buffer {
  static constexpr size_t kBytes = size_t{64} << 10;  // A multiple of every page size in use.
  static constexpr size_t kHeaderBytes = 512;

  BufferHeader header;
  std::array<uint8_t, kHeaderBytes - sizeof(BufferHeader)> reserved;
  std::array<uint8_t, kBytes - kHeaderBytes> data;
};
static_assert(sizeof(Buffer) == Buffer::kBytes);
static_assert(offsetof(BufferHeader, open_call) == 64 && offsetof(BufferHeader, polls) == 128);

}  // namespace libprof
