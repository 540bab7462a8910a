// Writes the records of a chunk's event stream. Each function takes a cursor with room for
// kMaxRecordBytes and returns the cursor after the record.
#pragma once

#include <algorithm>
#include <cstring>

#include "proto/events.h"

namespace libprof::encode {

inline constexpr size_t kMaxRecordBytes = 10 * (5 + 3 * PollRun::kMaxShapes);

inline constexpr uint64_t kOneByteLimit = 1 << 7;
inline constexpr uint64_t kTwoByteLimit = 1 << 14;

// May overwrite one byte past the cursor that it returns.
[[gnu::always_inline]] inline uint8_t* Varint(uint8_t* out, uint64_t value) {
  while (value >= kTwoByteLimit) [[unlikely]] {
      *out++ = static_cast<uint8_t>(value | 0x80);
      value >>= 7;
    }
  const uint64_t second = value >= kOneByteLimit ? 1 : 0;
  const auto bytes = static_cast<uint16_t>(value + (value & 0x3f80) + (second << 7));
  std::memcpy(out, &bytes, sizeof bytes);
  return out + 1 + second;
}

template <typename... Values>
inline uint8_t* Record(uint8_t* out, Opcode opcode, Values... values) {
  *out++ = static_cast<uint8_t>(static_cast<uint8_t>(opcode) << 2);
  ((out = Varint(out, static_cast<uint64_t>(values))), ...);
  return out;
}

// The first varint of a call's record, encoded ahead.
struct CallHead {
  CallHead() = default;
  explicit CallHead(uint32_t shape) {
    std::array<uint8_t, 8> encoded{};
    length =
        static_cast<uint32_t>(Varint(encoded.data(), uint64_t{shape} << 1 | 1) - encoded.data());
    std::memcpy(&bytes, encoded.data(), sizeof bytes);
  }

  uint32_t bytes = 0;
  uint32_t length = 0;
};

[[gnu::always_inline]] inline uint8_t* Call(uint8_t* out, CallHead head, uint64_t gap_ticks,
                                            uint64_t duration_ticks) {
  std::memcpy(out, &head.bytes, sizeof head.bytes);
  out += head.length;
  if ((gap_ticks | duration_ticks) >= kOneByteLimit) {
    return Varint(Varint(out, gap_ticks), duration_ticks);
  }
  out[0] = static_cast<uint8_t>(gap_ticks);
  out[1] = static_cast<uint8_t>(duration_ticks);
  return out + 2;
}

// `age` is the highest request id seen in the chunk, less this request's.
[[gnu::always_inline]] inline uint8_t* Completion(uint8_t* out, uint64_t age) {
  const uint64_t head = age << 2 | 2;
  if (head >= kOneByteLimit) [[unlikely]]
    return Varint(out, head);
  *out = static_cast<uint8_t>(head);
  return out + 1;
}

// Every field is shifted so that its lowest special value is stored as 0.
inline uint8_t* DefineShape(uint8_t* out, const Shape& shape) {
  out = Record(out, Opcode::kDefineShape, shape.site,
               static_cast<unsigned>(shape.action) | unsigned{shape.flags} << kActionBits,
               shape.communicator, int64_t{shape.peer} - kUnknownPeer, shape.bytes + 1);
  return shape.action == Action::kCollective
             ? Varint(out, shape.received_bytes + 1)
             : Varint(out, static_cast<uint64_t>(int64_t{shape.tag} - kAnyTag));
}

inline uint8_t* Polls(uint8_t* out, const PollRun& run) {
  const size_t shapes = std::min<size_t>(run.shapes, PollRun::kMaxShapes);
  out = Record(out, Opcode::kPolls, run.begin_ticks - run.base_ticks,
               run.end_ticks - run.begin_ticks, shapes);
  for (size_t i = 0; i < shapes; ++i) {
    const PollCount& count = run.counts[i];
    out = Varint(Varint(Varint(out, count.shape), count.calls), count.ticks);
  }
  return out;
}

}  // namespace libprof::encode
