// Writes the records of a chunk's event stream. Each function takes a cursor with room for
// kMaxRecordBytes and returns the cursor after the record.
#pragma once

#include <algorithm>
#include <cstring>
#include <protozero/varint.hpp>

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
  const uint64_t second = (value + kTwoByteLimit - kOneByteLimit) / kTwoByteLimit;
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

[[gnu::always_inline]] inline uint8_t* Call(uint8_t* out, uint32_t shape, uint64_t gap_ticks,
                                            uint64_t duration_ticks) {
  const uint64_t head = uint64_t{shape} << 1 | 1;
  if ((head | gap_ticks) >= kOneByteLimit) [[unlikely]] {
    out = Varint(Varint(out, head), gap_ticks);
  } else {
    *out++ = static_cast<uint8_t>(head);
    *out++ = static_cast<uint8_t>(gap_ticks);
  }
  return Varint(out, duration_ticks);
}

// It wraps, so any two values have one.
[[gnu::always_inline]] inline uint8_t* Difference(uint8_t* out, uint64_t from, uint64_t to) {
  return Varint(out, protozero::encode_zigzag64(static_cast<int64_t>(to - from)));
}

// `age` is the id of the request posted last, less this request's.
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

inline uint8_t* Polled(uint8_t* out, const libprof::Polled& polled) {
  out = Record(out, Opcode::kPolled, polled.kinds);
  if ((polled.kinds & Polled::kRequests) != 0)
    out = Varint(Difference(out, 0, polled.newest), polled.recent);
  if ((polled.kinds & Polled::kMessages) == 0) return out;
  return Varint(Varint(out, static_cast<uint64_t>(int64_t{polled.peer} - kUnknownPeer)),
                static_cast<uint64_t>(int64_t{polled.tag} - kAnyTag));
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
