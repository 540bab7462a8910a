#include "collector/reading_filter.h"

#include <algorithm>
#include <utility>

namespace libprof {

bool ReadingFilter::Keeps(const UsageReading& reading) noexcept {
  return Keeps({reading.ResidentWithChildren(), reading.address_space, reading.group_used},
               reading.group_kills);
}

bool ReadingFilter::Keeps(const GpuReading& reading) noexcept {
  return Keeps({reading.used}, reading.memory_error == GpuReading::kLost ? 1 : 0);
}

bool ReadingFilter::Keeps(const PoolReading& reading) noexcept {
  // A program that is refused in every step must not fill the disk. The counts are running totals.
  constexpr uint32_t kFirstRefusals = 256;
  const uint64_t state =
      reading.refusals <= kFirstRefusals ? 2 * reading.refusals + reading.grew_again : kNoReading;
  return Keeps({reading.peak, reading.reserved}, state);
}

bool ReadingFilter::Keeps(const Sizes& sizes, uint64_t state) noexcept {
  bool is_news = std::exchange(state_, state) != state;
  for (size_t at = 0; at < sizes.size(); ++at) {
    // A peak is new only if it is 0.5% above the last, so there can be only a few thousand of them.
    if (sizes[at] == kNoReading || sizes[at] <= peaks_[at] + peaks_[at] / 200) continue;
    peaks_[at] = sizes[at];
    is_news = true;
  }
  if (!is_news && ++skipped_ < uint64_t{1} << std::min<uint64_t>(kept_ / readings_per_rate_, 63))
    return false;
  skipped_ = 0;
  ++kept_;
  return true;
}

}  // namespace libprof
