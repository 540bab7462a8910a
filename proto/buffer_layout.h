// The layout of rank-<n>.buffers: a Buffer per recording thread and one for the process's
// Heartbeat, mapped into the process so that the kernel keeps them when it dies.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <limits>
#include <span>

#include "proto/events.h"

namespace libprof {

inline constexpr uint64_t kBufferMagic = 0x0a666675626f7270;  // "probuff\n"

// Padded with zeros, and not terminated when it is full.
using FunctionName = std::array<char, 32>;

// Stands in OpenCall for a peer or tag that the function does not take.
inline constexpr int32_t kNoArgument = std::numeric_limits<int32_t>::min();

// One end of a message, with the program's own arguments: they cannot be looked into before the
// call has accepted them. Below 0 they are the ABI's special values or, in format version 3 and in
// a BufferSnapshot, those of events.h.
struct Address {
  int32_t peer = kNoArgument;  // A rank in the communicator.
  int32_t tag = kNoArgument;

  bool operator==(const Address&) const = default;
};

// What the special values in a thread's Addresses are.
struct SpecialValues {
  int32_t any_peer = kAnyPeer;
  int32_t null_peer = kNullPeer;
  int32_t any_tag = kAnyTag;
};

// The call that a thread is in.
struct OpenCall {
  FunctionName function;
  uint64_t begin_ticks;
  uint64_t return_address;
  uint64_t communicator_handle;  // 0: none.
  Address address;

  bool operator==(const OpenCall&) const = default;
};

// The requests that a thread's latest wait was given, by their ids.
struct Awaited {
  uint64_t newest;  // None has a higher id.
  uint64_t recent;  // Bit n stands for `newest` - n.
  uint64_t older;   // How many more there are, and the first of those.
  uint64_t oldest;  // 0: it may be any that is open, and `older` counts all of those.
};

// What a thread's nonblocking probes have asked for, unchanged, since some time.
struct Probed {
  uint64_t since_ticks;  // 0: it has made none.
  uint64_t communicator_handle;
  Address address;
};

// The interpreter's line that made the OpenCall. Its texts are cut to fit, and padded with zeros.
struct OpenLine {
  uint32_t line;  // 0: there is none.
  std::array<char, 28> function;
  std::array<char, 48> file;  // Without its folders.
};

// What else a thread may be waiting for, and where. All 0 before format version 3.
struct PendingOperations {
  Awaited awaited;
  Probed probed;
  Address sending;  // The other half of an open MPI_Sendrecv.
  OpenLine script;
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
  static constexpr uint64_t kOfOpenCall = kInCall | kFieldMask << kShapeShift;

  static size_t EventBytes(uint64_t word) { return word & kFieldMask; }
  static size_t DefinitionBytes(uint64_t word) { return word >> kDefinitionsShift & kFieldMask; }
  // If not 0, the open call repeats this shape of the chunk, and of OpenCall only the begin holds.
  // From format version 4 it is 0.
  static uint32_t OpenShape(uint64_t word) { return word >> kShapeShift & kFieldMask; }

  // What holds of a live buffer that had these words before and after its header was copied. A run
  // of polls changes in place, so a thread that has moved on may have left the copy half old.
  static uint64_t Settled(uint64_t before, uint64_t after) {
    return ((before ^ after) & ~kOfOpenCall) == 0 ? before : before & ~kPolling;
  }
};

enum class Content : uint64_t {
  kChunk = 0,
  kActivities = 1,
  kHeartbeat = 2
};  // NOLINT(*-enum-size)

// What else in a process may help other ranks on while the threads that are known to call MPI wait.
struct ProgressSources {
  uint32_t threads;      // The program's, those included. 0 if MPI allows no calls at once.
  uint16_t has_keyvals;  // 1 if it may have given MPI callbacks for attributes.
  uint16_t open_sends;   // Its open requests that are not receives, or 65,535 if they are more.
};

struct BufferHeader {
  uint64_t magic;
  uint64_t format_version;
  uint64_t process_id;  // Process.id of the trace that this belongs to.
  uint64_t generation;  // Changes whenever the buffer is emptied, for readers of a live process.
  uint64_t commit;      // A CommitWord.
  Content content;
  // 0 in a mapping. In a copy, which may be torn: the XXH3-64 of the Buffer with 0 here, or 1.
  uint64_t checksum;
  ProgressSources progress_sources;  // Only with the Heartbeat.
  OpenCall open_call;
  PollRun polls;  // Follows the last record of the event stream.
  PendingOperations pending;

  // From format version 4.
  Polled polled;  // By `polls`.
  SpecialValues special_values;
  uint32_t padding;
  uint64_t overhead_ticks;  // Only with the Heartbeat. As in an Ending.

  // Whether `open_call` was whole in this copy of a live header, given a later copy. A thread
  // writes it only while the commit word says that it is in no call.
  bool HasOpenCallOf(const BufferHeader& later) const {
    return (commit & later.commit & CommitWord::kInCall) != 0 && open_call == later.open_call;
  }
};

// `data` holds the chunk's event stream from its start upward, and the chunk's other fields, as
// protobuf, from its end downward.
struct Buffer {
  static constexpr size_t kBytes = size_t{64} << 10;  // A multiple of every page size in use.
  static constexpr size_t kHeaderBytes = 576;

  BufferHeader header;
  std::array<uint8_t, kHeaderBytes - sizeof(BufferHeader)> reserved;
  std::array<uint8_t, kBytes - kHeaderBytes> data;

  // `data`, for a reader. It began earlier before format version 4.
  std::span<const uint8_t> Data() const {
    const size_t first = header.format_version < 4 ? 512 : kHeaderBytes;
    return {reinterpret_cast<const uint8_t*>(this) + first, kBytes - first};
  }
};
static_assert(sizeof(Buffer) == Buffer::kBytes);
static_assert(offsetof(BufferHeader, open_call) == 64 && offsetof(BufferHeader, polls) == 128);

// A process's sign of life, at the start of its Buffer's data. Its Process message follows, and
// then the path of its node-local buffers. If it has those, the path of its trace is last, and is
// terminated.
struct Heartbeat {
  static constexpr uint64_t kPeriodNs = 100'000'000;
  static constexpr uint32_t kOwnerDied = 0x40000000;                          // FUTEX_OWNER_DIED.
  enum class ExitReason : uint32_t { kNone = 0, kAborted = 1, kExited = 2 };  // NOLINT(*-enum-size)

  uint32_t owner;  // A robust futex: the kernel sets kOwnerDied, however the process ends.
  ExitReason exit_reason;
  uint64_t exit_status;
  uint64_t ticks;  // Of the last beat or, once it has an exit reason, of that.
  uint64_t unix_ns;
  uint64_t cpu_ns_per_s;  // Of all its threads, lately.
  uint64_t sleeps_per_s;
  uint64_t flush_ns;      // How often it is written out for other hosts. 0: never.
  uint64_t paused_calls;  // In the chunks that were thrown away.
  uint32_t process_bytes;
  uint32_t path_bytes;

  bool HasEnded() const { return (owner & kOwnerDied) != 0 || exit_reason == ExitReason::kExited; }
};

}  // namespace libprof
