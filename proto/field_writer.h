// Single protobuf fields. As in proto3, a default value is left out.
#pragma once

#include <protozero/pbf_writer.hpp>
#include <string>
#include <string_view>

#include "proto/messages.h"
// For its field numbers alone: nothing here links to the generated code.
#include "proto/trace.pb.h"

namespace libprof {

using protozero::pbf_writer;

inline void AddNumber(pbf_writer& message, int field, uint64_t value) {
  if (value != 0) message.add_uint64(field, value);
}

inline void AddText(pbf_writer& message, int field, std::string_view text) {
  if (!text.empty()) message.add_bytes(field, text.data(), text.size());
}

inline void AddClockPoint(pbf_writer& parent, int field, ClockPoint point) {
  pbf_writer message(parent, field);
  AddNumber(message, pb::ClockPoint::kTicksFieldNumber, point.ticks);
  AddNumber(message, pb::ClockPoint::kMonotonicNsFieldNumber, point.monotonic_ns);
}

// The tag and length of a field whose bytes the caller puts after them.
inline void BeginBytes(int field, size_t bytes, std::string& out) {
  constexpr auto kLengthDelimited = static_cast<int>(protozero::pbf_wire_type::length_delimited);
  protozero::add_varint_to_buffer(&out, field << 3 | kLengthDelimited);
  protozero::add_varint_to_buffer(&out, bytes);
}

}  // namespace libprof
