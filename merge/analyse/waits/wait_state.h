#pragma once

#include <array>
#include <cstdint>
#include <string_view>

namespace libprof {

enum class WaitKind : uint8_t {
  kLateSender,
  kLateReceiver,
  kCollective,
  kNccl,
  kGpu,  // A thread waits for its GPU.
  // A stream is idle until its work is launched, or another's is done. That is not counted as
  // waiting, but paths and causes lead through it.
  kIdleStream,
};

// As JSON has it.
inline std::string_view NameOf(WaitKind kind) {
  constexpr auto kNames = std::to_array<std::string_view>(
      {"late_sender", "late_receiver", "collective", "nccl", "gpu", "idle_stream"});
  return kNames.at(static_cast<size_t>(kind));
}

inline bool IsBetweenRanks(WaitKind kind) { return kind <= WaitKind::kNccl; }

// A lane could not go on from the begin of a call until another had got far enough.
struct WaitState {
  int64_t begin_ns = 0;
  int64_t until_ns = 0;
  uint32_t lane = 0;
  uint32_t cause = 0;  // A lane.
  uint32_t group = 0;  // Not 0 if all of a communicator's members meet: then it tells which.
  WaitKind kind = WaitKind::kLateSender;

  int64_t Length() const { return until_ns - begin_ns; }
};

}  // namespace libprof
