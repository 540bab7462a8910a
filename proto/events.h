// The vocabulary of a chunk's event stream. docs/development/trace-format.md has the grammar.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>

namespace libprof {

// What a call, or one operation of it, does. The values are stored.
enum class Action : uint8_t {
  kNone = 0,
  kSend = 1,
  kReceive = 2,
  kCollective = 3,
  kProbe = 4,
  kCreate = 5,   // Brings the shape's communicator into being.
  kStartup = 6,  // MPI_Init, MPI_Finalize and their like for sessions.
  kWrite = 7,    // To a file, or to the peer's part of a window.
  kRead = 8,
  // Makes a datatype or a persistent request, and frees one. The tag numbers the place in the
  // process that made it.
  kHold = 9,
  kLetGo = 10,
};
inline constexpr int kActionBits = 4;

// Bits of Shape::flags. The values are stored.
inline constexpr uint8_t kPosts = 1;        // Opens a request, which a later call completes.
inline constexpr uint8_t kWildcard = 2;     // Asked for any source or any tag.
inline constexpr uint8_t kFailed = 4;       // Returned an error.
inline constexpr uint8_t kAsPosted = 8;     // A receive whose status says nothing.
inline constexpr uint8_t kNeighbours = 16;  // A collective among neighbours only.
// With kWildcard, which it was. Before format version 3 neither is set.
inline constexpr uint8_t kFromAnyPeer = 32;
inline constexpr uint8_t kWithAnyTag = 64;
inline constexpr uint8_t kFoundNothing = 128;  // A poll. Before format version 4 it is not set.

// A peer is a world rank, a number from a Link in trace.proto, or one of these.
inline constexpr int32_t kNoPeer = -1;
inline constexpr int32_t kAnyPeer = -2;
inline constexpr int32_t kNullPeer = -3;     // MPI_PROC_NULL.
inline constexpr int32_t kUnknownPeer = -4;  // A process that no Link reaches.

inline constexpr int32_t kNoTag = -1;
inline constexpr int32_t kAnyTag = -2;

inline constexpr uint64_t kNoBytes = ~uint64_t{0};

// All that repeats from one call to the next. A chunk stores each shape once.
struct Shape {
  uint32_t site = 0;
  Action action = Action::kNone;
  uint8_t flags = 0;
  uint32_t communicator = 0;  // 0: none.
  int32_t peer = kNoPeer;     // A collective's root.
  int32_t tag = kNoTag;
  uint64_t bytes = kNoBytes;           // For a collective, what this rank gives.
  uint64_t received_bytes = kNoBytes;  // Collectives only.

  bool operator==(const Shape&) const = default;
};

inline bool IsAboutObject(const Shape& shape) {
  return shape.action == Action::kHold || shape.action == Action::kLetGo;
}

// Whether the shape's operations are numbered: its channel is known, or it is a collective.
inline bool HasChannel(const Shape& shape) {
  if (shape.action == Action::kCollective) return true;
  return (shape.action == Action::kSend || shape.action == Action::kReceive) && shape.peer >= 0 &&
         shape.tag >= 0;
}

// For the numbers on a channel, which wrap.
inline bool IsAfter(uint32_t one, uint32_t other) { return static_cast<int32_t>(one - other) > 0; }

// How a request ended. The values are stored.
enum class Outcome : uint8_t { kDone = 0, kCancelled = 1, kFreed = 2 };

// A record's first varint is `shape << 1 | 1` for a call, `age << 2 | 2` for a completion, and
// `opcode << 2` for the rest. The values are stored.
enum class Opcode : uint8_t {
  kDefineShape = 1,
  kEnclosingCall = 2,
  kContinuedCall = 3,
  kPolls = 4,
  kOperation = 5,
  kNumber = 6,
  kRequestId = 7,
  kOpenRequest = 8,
  kUnlistedReceives = 9,
  kStatus = 10,
  kOutcome = 11,
  kEndRequest = 12,
  kVaries = 13,
  kPolled = 14,
  // These two stand for one, and the opcodes after them for two and more, up to kMaxInSeries.
  kNextOperations = 16,
  kNextCompletions = 24,
};
inline constexpr uint8_t kMaxInSeries = 8;

// The fields of a shape that may differ from one use to the next. The values are stored.
inline constexpr uint8_t kPeerVaries = 1;
inline constexpr uint8_t kTagVaries = 2;
inline constexpr uint8_t kBytesVary = 4;
inline constexpr uint8_t kReceivedBytesVary = 8;

// In place of a shape's id: the shape defined last.
inline constexpr uint32_t kNewestShape = 0;

struct PollCount {
  uint64_t shape = 0;
  uint64_t calls = 0;
  uint64_t ticks = 0;  // Inside the calls.

  bool operator==(const PollCount&) const = default;
};

// What the polls of a run asked about.
struct Polled {
  // Bits of `kinds`. The values are stored.
  static constexpr uint32_t kRequests = 1;       // `newest` and `recent` hold.
  static constexpr uint32_t kOtherRequests = 2;  // It may have tested any that was open.
  static constexpr uint32_t kMessages = 4;       // `peer` and `tag` hold.

  // The id of a request. As it is stored, this is how far that is below the id posted last.
  uint64_t newest = 0;
  uint64_t recent = 0;  // Bit n stands for `newest` - n.
  int32_t peer = 0;     // kAnyPeer and kAnyTag also where the probes differed.
  int32_t tag = 0;
  uint32_t kinds = 0;
  uint32_t padding = 0;

  bool operator==(const Polled&) const = default;

  template <typename Visit>
  void ForRequests(Visit visit) const {
    for (int age = 63; age >= 0; --age) {
      if ((recent >> age & 1) != 0) visit(newest - static_cast<uint64_t>(age));
    }
  }
};

// Consecutive polls that found nothing, from up to kMaxShapes places.
struct PollRun {
  static constexpr size_t kMaxShapes = 8;

  uint64_t base_ticks;  // The end of the record before.
  uint64_t begin_ticks;
  uint64_t end_ticks;
  uint64_t shapes;
  std::array<PollCount, kMaxShapes> counts;
};

}  // namespace libprof
