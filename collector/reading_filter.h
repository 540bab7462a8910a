#pragma once

#include <array>
#include <cstdint>

#include "proto/usage.h"

namespace libprof {

// Chooses which readings to keep, so that the file grows only with the logarithm of the run's
// length. At first all are kept. The rate halves each time that `readings_per_rate` more have been
// kept. A reading with a new peak is always kept, since it may be the last before a kill.
class ReadingFilter {
 public:
  static constexpr uint64_t kReadingsPerRate = 4096;

  explicit ReadingFilter(uint64_t readings_per_rate = kReadingsPerRate)
      : readings_per_rate_(readings_per_rate) {}

  bool Keeps(const UsageReading& reading) noexcept;
  bool Keeps(const GpuReading& reading) noexcept;
  bool Keeps(const PoolReading& reading) noexcept;

 private:
  using Sizes = std::array<uint64_t, 3>;

  // Any change of `state` is kept too.
  bool Keeps(const Sizes& sizes, uint64_t state) noexcept;

  uint64_t readings_per_rate_;
  uint64_t kept_ = 0;
  uint64_t skipped_ = 0;
  Sizes peaks_{};
  uint64_t state_ = kNoReading;
};

}  // namespace libprof
