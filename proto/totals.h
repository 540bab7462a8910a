// What is kept of frames that were dropped to stay under the size limit: Total in trace.proto.
#pragma once

#include <map>
#include <string>
#include <string_view>
#include <tuple>

#include "proto/activities.h"

namespace libprof {

// The name of the total that takes all others, once a process has very many.
inline constexpr std::string_view kOtherNames = "(other names)";

template <typename Text>
struct BasicTotalKey {
  ActivityKind kind = ActivityKind::kNone;  // kNone for MPI calls.
  uint8_t variant = 0;
  bool special_memory = false;  // A call's buffer is on a GPU, or a copy's is pageable.
  bool monotonic = false;       // The time is in nanoseconds, and not in ticks.
  Text name;
  Text detail;  // For MPI calls, a Site of trace.proto.

  auto Order() const {
    return std::tuple(kind, variant, special_memory, monotonic, std::string_view(name),
                      std::string_view(detail));
  }
};
using TotalKey = BasicTotalKey<std::string>;

struct Total {
  uint64_t count = 0;
  uint64_t time = 0;
  uint64_t bytes = 0;

  void Add(const Total& other) {
    count += other.count;
    time += other.time;
    bytes += other.bytes;
  }
};

// Part of one frame, whose texts it borrows.
struct FrameTotal {
  BasicTotalKey<std::string_view> key;
  Total total;
};

struct TotalOrder {
  using is_transparent = void;  // NOLINT(readability-identifier-naming)
  bool operator()(const auto& one, const auto& other) const { return one.Order() < other.Order(); }
};
using Totals = std::map<TotalKey, Total, TotalOrder>;

// Segment in trace.proto.
struct SegmentInfo {
  uint64_t process_id = 0;
  uint64_t index = 0;
  uint64_t first_kept = 0;
  uint64_t gap_begin_ticks = 0;
  uint64_t gap_end_ticks = 0;
  uint64_t calls = 0;
  uint64_t activities = 0;
  Totals dropped;
  bool short_of_room = false;
  std::string modules;
};

}  // namespace libprof
