#pragma once

#include <cstdint>

#include "merge/read/activity_reader.h"

namespace libprof {

// One member's part in a collective, or one end of a message. Its times are ticks, so that it holds
// while clocks are being aligned.
struct NcclOperation {
  NcclFunction function = NcclFunction::kOther;
  bool has_kernel = false;
  bool captured =
      false;  // Into a graph, whose replays are not known. It was called, and did not run.
  uint32_t members = 0;  // These are 0 where they are not known.
  uint32_t member_plus_one = 0;
  uint32_t peer_plus_one = 0;
  uint64_t communicator = 0;
  uint64_t sequence_plus_one = 0;
  uint64_t bytes = 0;
  uint32_t datatype = 0;  // Texts of the Catalog.
  uint32_t method = 0;

  uint64_t called_ticks = 0;
  uint64_t begin_ticks = 0;  // Of its kernel.
  uint64_t end_ticks = 0;
  int64_t kernel_ns = 0;
  uint32_t device = 0;
  uint32_t stream = 0;
  // Its part of a kernel that it shares, by bytes: of the time in which data moves, which sends and
  // receives each have whole, and of the time spent waiting.
  double transfer_share = 1;
  double wait_share = 1;
};

// A process may hold several members of one communicator.
inline std::pair<uint64_t, uint32_t> MemberOf(const NcclOperation& operation) {
  return {operation.communicator, operation.member_plus_one};
}

// Of a kNcclOperation, with no kernel.
inline NcclOperation OperationOf(const RunActivity& activity) {
  const ActivityShape::Numbers& shape = activity.shape;
  return {.function = static_cast<NcclFunction>(shape.variant),
          .captured = shape.graph != 0,
          .members = shape.members,
          .member_plus_one = shape.member_plus_one,
          .peer_plus_one = shape.peer_plus_one,
          .communicator = shape.communicator,
          .sequence_plus_one = activity.value,
          .bytes = shape.bytes,
          .datatype = activity.name,
          .method = activity.detail,
          .called_ticks = activity.begin_ticks};
}

}  // namespace libprof
