#pragma once

#include <compare>
#include <cstdint>
#include <optional>

#include "proto/events.h"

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

// Where a step is in the run.
struct StepPlace {
  uint32_t rank = 0;    // An index into Run::ranks.
  uint32_t thread = 0;  // An index into that rank's threads.
  uint64_t step = 0;    // Counts the thread's steps.
};

// A call, less the time of those made from inside it.
struct CallSpan {
  uint32_t site = 0;  // 0: none.
  int64_t begin_ns = 0;
  int64_t end_ns = 0;
};

// A send or a receive.
struct MessageEnd {
  Channel channel;
  StepPlace place;
  // When the send's call began, or when the call that completed the receive ended. Nothing for a
  // receive that was not seen to complete.
  std::optional<int64_t> time_ns;
  uint64_t bytes = 0;
  std::optional<uint32_t> number;  // Its place on the channel, where the trace tells.
  CallSpan call;                   // That made the send, or that completed the receive.
  uint64_t request = 0;            // Of a send that a later call completes.
  // When a receive's first call began, and on which thread. Nothing if that was in a gap.
  std::optional<int64_t> posted_ns;
  uint32_t posted_thread = 0;
};

enum class Side : uint8_t { kSend, kReceive };

// Is told of every end once.
class MessageObserver {
 public:
  virtual ~MessageObserver() = default;
  virtual void OnMessage(const MessageEnd& send, const MessageEnd& receive) = 0;
  virtual void OnUnmatched(Side side, const MessageEnd& end) = 0;
};

}  // namespace libprof
