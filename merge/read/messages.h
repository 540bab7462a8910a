// From a trace's bytes to its protobuf messages.
#pragma once

#include "merge/base/file.h"
#include "merge/model/run.h"
#include "merge/read/appendix.h"
#include "merge/read/paths.h"
#include "proto/event_decoder.h"
#include "proto/framing.h"
#include "proto/messages.h"
#include "proto/trace.pb.h"

namespace libprof {

template <typename Message>
bool Parse(std::string_view bytes, Message& message) {
  return message.ParseFromArray(bytes.data(), static_cast<int>(bytes.size()));
}

inline ClockPoint FromMessage(const pb::ClockPoint& point) {
  return {point.ticks(), point.monotonic_ns()};
}

template <typename Enum>
Enum Within(uint32_t value, Enum last) {
  return value <= static_cast<uint32_t>(last) ? static_cast<Enum>(value) : Enum{};
}

// Kinds and variants that a later release adds read as none.
inline uint8_t VariantOf(ActivityKind kind, uint32_t variant) {
  if (kind == ActivityKind::kCopy)
    return static_cast<uint8_t>(Within(variant, Direction::kPeerToPeer));
  if (kind == ActivityKind::kNcclOperation) {
    return static_cast<uint8_t>(Within(variant, NcclFunction::kReceive));
  }
  if (kind == ActivityKind::kSample)
    return static_cast<uint8_t>(Within(variant, ThreadState::kEnded));
  return static_cast<uint8_t>(Within(variant, Payload::kReal));
}

// The message at a place that the index has found. Throws DecodeError.
template <typename Message>
Message ReadMessage(const std::filesystem::path& trace, const FileRange& place) {
  std::string frame;
  std::string_view bytes = place.message;
  if (bytes.empty()) {
    ReadPlace(trace, place, frame);
    const std::optional<FrameView> view = ParseFrame(frame);
    if (!view || view->checksum != place.checksum)
      throw DecodeError("it changed while it was being read");
    bytes = view->message;
  }
  Message message;
  if (!Parse(bytes, message)) throw DecodeError("it is malformed");
  return message;
}

}  // namespace libprof
