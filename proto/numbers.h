// The numbers by which messages are matched after a gap. docs/development/trace-format.md explains
// them.
//
// A small tag has a counter of its own, for each peer and direction. Larger tags share a few, so
// that a program with any number of tags needs little memory. A message adds its tag's weight to
// its counter, which is thus a checksum of the messages so far, in whatever order they came. Where
// a sender's checksum equals a receiver's, both have seen as many messages with each tag.
#pragma once

#include <cstdint>
#include <optional>

namespace libprof {

inline constexpr int32_t kCountedTags = 128;
inline constexpr uint32_t kSharedCounters = 31;  // A prime, since tags often come in strides.

inline constexpr uint64_t kChecksumMask = (uint64_t{1} << 48) - 1;
// A reader sets this bit in a number that is a checksum.
inline constexpr uint64_t kIsChecksum = uint64_t{1} << 63;

// The lowest tag that has the same counter.
inline int32_t CounterOf(int32_t tag) {
  if (tag < kCountedTags) return tag;
  return kCountedTags +
         static_cast<int32_t>(static_cast<uint32_t>(tag - kCountedTags) % kSharedCounters);
}

// Odd, and with no pattern that sums of a few would share.
[[gnu::always_inline]] inline uint64_t WeightOf(int64_t tag) {
  if (tag < kCountedTags) return 1;
  const uint64_t mixed = static_cast<uint64_t>(tag) * 0x9e3779b97f4a7c15;
  return ((mixed ^ mixed >> 32) * 0xd6e8feb86659fd93) >> 16 | 1;
}

// The number that follows that of a message with this tag.
inline uint64_t NumberAfter(uint64_t number, int32_t tag) {
  if ((number & kIsChecksum) == 0) return static_cast<uint32_t>(number + 1);
  return ((number + WeightOf(tag)) & kChecksumMask) | kIsChecksum;
}

// How many messages with this tag came before. A checksum tells that if no other tag is in it.
inline std::optional<uint32_t> CountOf(uint64_t number, int32_t tag) {
  if ((number & kIsChecksum) == 0) return static_cast<uint32_t>(number);
  const uint64_t weight = WeightOf(tag);
  uint64_t inverse = weight;  // Right in 3 bits, and Newton's method doubles those.
  for (int round = 0; round < 4; ++round) inverse *= 2 - weight * inverse;
  // One in a million sums of several tags passes for a count.
  constexpr uint64_t kMaxCount = uint64_t{1} << 28;
  const uint64_t count = number * inverse & kChecksumMask;
  return count < kMaxCount ? std::optional(static_cast<uint32_t>(count)) : std::nullopt;
}

}  // namespace libprof
