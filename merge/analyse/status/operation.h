#pragma once

#include <optional>

#include "merge/model/functions.h"
#include "proto/events.h"

namespace libprof {

// Why a receive that has no partner may have one after all.
enum class Uncertainty : uint8_t {
  kNone,
  kGap,       // Its channel's counts are in a gap.
  kOpenSend,  // They are, and a send to it is still open.
};

// A call, or a part of one, or a request. Its site and communicator are the Catalog's, and its peer
// is the run's rank.
struct OpenOperation {
  Shape shape;
  std::optional<uint32_t> number;  // On its channel.
  int64_t begin_ns = 0;
  uint64_t request = 0;
  bool has_partner = false;  // The other end of its message has been posted, or it needs none.
  Uncertainty uncertainty = Uncertainty::kNone;

  bool IsReceive() const {
    return shape.action == Action::kReceive || shape.action == Action::kProbe;
  }
};

// The size that all members of such a collective of torch.distributed must give it. An exchange has
// none.
inline uint64_t SharedSize(CollectiveKind kind, const Shape& shape) {
  using enum CollectiveKind;
  if (kind == kBcast) return std::max(shape.bytes, shape.received_bytes);
  if (kind == kAllgather || kind == kScatter) return shape.received_bytes;
  return kind == kAlltoallv ? kNoBytes : shape.bytes;
}

}  // namespace libprof
