#pragma once

#include <array>
#include <cstdint>

#include "proto/usage.h"

namespace libprof {

// Chooses the readings to keep, so that the file grows only with the logarithm of the run's length:
// all at first, and then half as many each time that `at_one_pace` more have been kept. One with
// a new peak is always kept, since it may be the last.
class ReadingSieve {
 public:
  static constexpr uint64_t kReadingsAtOnePace = 4096;

  explicit ReadingSieve(uint64_t at_one_pace = kReadingsAtOnePace) : at_one_pace_(at_one_pace) {}

  bool Keeps(const UsageReading& reading) noexcept;
  bool Keeps(const GpuReading& reading) noexcept;
  bool Keeps(const PoolReading& reading) noexcept;

 private:
  using Sizes = std::array<uint64_t, 3>;

  // Any change of `state` is kept too.
  bool Keeps(const Sizes& sizes, uint64_t state) noexcept;

  uint64_t at_one_pace_;
  uint64_t kept_ = 0;
  uint64_t skipped_ = 0;
  Sizes peaks_{};
  uint64_t state_ = kNoReading;
};

}  // namespace libprof
