#include "collector/overhead_meter.h"

#include <algorithm>

namespace libprof {

void OverheadMeter::Sample(uint64_t begin_ticks, uint64_t end_ticks) noexcept {
  // About 10 us. Past that the thread was interrupted, or wrote a frame, which the trace times.
  constexpr uint64_t kMaxTicks = 1 << 12;
  constexpr uint64_t kMaxStride = 1024;

  // Each of the two stretches holds one read of the clock, as the call's own recording does.
  const uint64_t now = Clock::Now();
  const uint64_t after = end_ticks != 0 ? now - Clock::read_ticks() : 0;
  const uint64_t ticks = begin_ticks - entered_ticks_ + std::max(after, end_ticks) - end_ticks;
  if (ticks <= kMaxTicks) usual_ticks_ = ticks;
  const auto calls = static_cast<uint64_t>(stride_ - countdown_);
  file_.AddOverhead(calls * usual_ticks_);

  // The first calls cost most, so each of them stands for itself alone.
  calls_ += calls;
  countdown_ = stride_ =
      static_cast<int64_t>(1 + (now * 0x9e3779b9 >> 16) % std::min(1 + calls_ / 16, kMaxStride));
}

}  // namespace libprof
