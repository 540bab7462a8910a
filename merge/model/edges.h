// How slices depend on each other: messages, collectives, and the waits that they make.
#pragma once

#include <array>
#include <string_view>

#include "merge/model/slices.h"

namespace libprof {

// Within one of these, the nth send is received by the nth receive posted. Ranks are world ranks.
struct Channel {
  uint32_t communicator = 0;  // The Catalog's.
  int32_t from = 0;
  int32_t to = 0;
  int32_t tag = 0;

  // A receive's may be a pattern, with kAnyPeer or kAnyTag. Four patterns fit a channel; 0 is
  // itself.
  static constexpr int kPatterns = 4;
  Channel Pattern(int which) const {
    return {communicator, (which & 1) != 0 ? kAnyPeer : from, to, (which & 2) != 0 ? kAnyTag : tag};
  }
  bool IsWildcard() const { return from == kAnyPeer || tag == kAnyTag; }

  auto operator<=>(const Channel&) const = default;  // NOLINT(modernize-use-nullptr)

  struct Hash {
    size_t operator()(const Channel& channel) const noexcept {
      const auto pair = [](uint32_t high, uint32_t low) { return uint64_t{high} << 32 | low; };
      const uint64_t mixed = pair(channel.communicator, channel.tag) * 0x9e3779b97f4a7c15 +
                             pair(channel.from, channel.to) * 0xc2b2ae3d27d4eb4f;
      return (mixed ^ mixed >> 32) * 0xd6e8feb86659fd93 >> 32;
    }
  };
};

enum class Side : uint8_t { kSend, kReceive };

inline bool IsPeer(int32_t peer) { return peer != kNullPeer && peer != kNoPeer; }

// Which end of a message it is, if it is one. A posted receive is not: its completion is.
inline std::optional<Side> SideOf(const Operation& operation) {
  using enum Operation::Stage;
  const Shape& shape = *operation.shape;
  if (!IsPeer(shape.peer) || operation.outcome == Outcome::kCancelled ||
      operation.stage == kUnfinished)
    return std::nullopt;
  if (shape.action == Action::kSend && operation.stage != kCompleted) return Side::kSend;
  if (shape.action == Action::kReceive && operation.stage != kPosted) return Side::kReceive;
  return std::nullopt;
}

// The channel of a rank's send, receive or probe.
inline Channel ChannelOf(uint32_t rank, const Shape& shape) {
  const auto self = static_cast<int32_t>(rank);
  const bool sends = shape.action == Action::kSend;
  return {shape.communicator, sends ? self : shape.peer, sends ? shape.peer : self, shape.tag};
}

// A call, less the time of those made from inside it. One that ends a loop of polls begins as much
// earlier as that loop waited.
struct CallSpan {
  uint32_t site = 0;  // 0: none.
  uint32_t track = 0;
  int64_t begin_ns = 0;
  int64_t end_ns = 0;
};

inline CallSpan SpanOf(uint32_t track, const Slice& slice) {
  return {slice.shape().site, track, slice.begin_ns + slice.inner_ns, slice.end_ns};
}

// A send or a receive.
struct MessageEnd {
  Channel channel;
  // That made the send, or that completed the receive. For a receive that was not seen to complete
  // it has only a track.
  CallSpan call;
  // For a send, the call that completed it, with no site if that cannot have waited. For a receive,
  // the call that posted it, with no site if that was in a gap.
  CallSpan other_call;
  // If `call` has a site: when it began for a send, and when it ended for a receive.
  int64_t time_ns = 0;
  uint64_t ticks = 0;     // The same moment.
  uint64_t position = 0;  // Of its operation, on the track of `call`.
  uint64_t bytes = 0;
  uint64_t open_request = 0;       // Of a send whose completion comes apart, as a SendCompletion.
  std::optional<uint64_t> number;  // Its place on the channel, where the trace tells.

  bool HasTime() const { return call.site != 0; }
};

struct SendCompletion {
  int32_t sender = 0;
  uint64_t request = 0;
  CallSpan call;  // As MessageEnd::other_call.
};

// One member's part in a collective of MPI's.
struct CollectivePart {
  uint32_t communicator = 0;
  uint32_t number = 0;
  uint32_t site = 0;  // These are of the call that entered it.
  uint32_t entry_track = 0;
  int64_t entry_ns = 0;
  uint64_t entry_ticks = 0;
  CallSpan call;  // That completed it, with no site if that cannot have waited.
  uint64_t exit_ticks = 0;
  bool is_blocking = false;
  bool failed = false;
  bool is_rooted = false;
  bool is_root = false;
  bool gives = false;  // Any data.
  bool gets = false;
};

// It fills a Wait, which is then copied in whole words.
enum class WaitKind : uint32_t {
  kLateSender,
  kLateReceiver,
  kCollective,
  kFinalize,
  kNccl,
  kGpu,  // A thread waits for its GPU.
  // A stream is idle until its work is launched, or another's is done. That is not counted as
  // waiting, but paths and causes lead through it.
  kIdleStream,
};

// As JSON has it.
inline std::string_view NameOf(WaitKind kind) {
  constexpr auto kNames = std::to_array<std::string_view>(
      {"late_sender", "late_receiver", "collective", "finalize", "nccl", "gpu", "idle_stream"});
  return kNames.at(static_cast<size_t>(kind));
}

inline bool IsBetweenRanks(WaitKind kind) { return kind <= WaitKind::kNccl; }

// An edge on which time was lost: a track could not go on from the begin of a call until another
// had got far enough.
struct Wait {
  int64_t begin_ns = 0;
  int64_t until_ns = 0;
  uint32_t track = 0;
  uint32_t cause = 0;  // A track.
  uint32_t group = 0;  // Not 0 if all of a communicator's members meet: then it tells which.
  WaitKind kind = WaitKind::kLateSender;

  int64_t Length() const { return until_ns - begin_ns; }
};

// A stretch of the critical path.
struct PathSegment {
  int64_t begin_ns = 0;
  int64_t end_ns = 0;
  uint32_t track = 0;
  bool is_joined = false;  // It stands for several short ones, of which `track` has one.
};

}  // namespace libprof
