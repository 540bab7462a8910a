#pragma once

#include <algorithm>
#include <cstdint>
#include <utility>

namespace libprof {

// Chooses the polls that are timed, about one in 64 of a tight run. Of the others only the begin is
// read, and in the tightest runs not even that: they are taken to follow at the pace of those
// before. What that leaves open is how much of the interval until the next reading was inside them.
// It is estimated from the timed polls, in a way that depends on the interval's length.
//
// - Of a short interval, as much as the last timed poll took.
// - Of a medium one, the share that timed polls have had in such times.
// - Of a long one, nothing. That may be wrong, so polls go untimed only on credit. Such intervals
//   use it up, and so do timed polls that were long. It is earned by a sixteenth of all time, and
//   by long intervals after timed polls, while those are 16 times as much as the long polls.
class PollTimer {
 public:
  static constexpr uint64_t kShortTicks = 1 << 9;    // 1 to 2 us.
  static constexpr uint64_t kMediumTicks = 1 << 12;  // 8 to 16 us.

  bool MaySkip() const noexcept { return untimed_ != 0; }
  [[gnu::always_inline]] bool TrySkip() noexcept {
    if (untimed_ == 0) return false;
    --untimed_;
    return true;
  }

  // The next poll is to be timed.
  void Stop() noexcept {
    skipped_ -= std::exchange(untimed_, 0);
    stride_ = 0;
  }

  // The next run may have another pace.
  void EndRun() noexcept {
    Stop();
    pace_ = 0;
  }

  // Whether polls follow so closely that a reading of the clock matters to them.
  bool IsFast() const noexcept { return pace_ != 0 && pace_ <= kFastTicks * kPacePolls; }
  uint64_t TimeOf(uint64_t polls) const noexcept { return polls * pace_ / kPacePolls; }

  // After a short timed poll that followed another closely.
  void Schedule(uint64_t now_ticks) noexcept {
    if (stride_ != 0 && untimed_ == 0) pace_ = (now_ticks - ticks_) * kPacePolls / (stride_ + 1);
    const int64_t earned = Bounded(now_ticks - std::exchange(ticks_, now_ticks)) / kShare;
    credit_ = std::max(credit_, std::min(credit_ + earned, kMaxSaved));
    // At random, so that the timed polls are not always those of one place in a loop.
    random_ = random_ * 1664525 + 1013904223;
    Stop();
    if (credit_ >= 0) skipped_ += stride_ = untimed_ = 32 + (random_ >> 26);
  }

  void NoteTimed(uint64_t duration) noexcept {
    if (duration <= kShortTicks) return;
    if (duration <= kMediumTicks) return NoteMedium(duration, duration);
    Stop();
    credit_ = std::min(credit_, kMaxSaved) - Bounded(duration);
    balance_ = std::max(balance_ - kShare * Bounded(duration), -Bounded(kMaxTicks));
  }

  // From the end of a timed poll to the next call.
  void NoteGap(uint64_t ticks) noexcept {
    if (ticks <= kShortTicks) return;
    if (ticks <= kMediumTicks) return NoteMedium(ticks, 0);
    const int64_t length = Bounded(ticks);
    balance_ = std::min(balance_ + length, kTrust * length);
    if (balance_ > 0) credit_ = std::max(credit_, std::min<int64_t>(credit_, 0) + kTrust * length);
  }

  // From the begin of an untimed poll to the next call. Returns how much of that was inside it,
  // beyond the time of a short one.
  uint64_t Apportion(uint64_t ticks) noexcept {
    if (ticks <= kShortTicks) return 0;
    if (ticks <= kMediumTicks) return ticks * medium_inside_ / std::max<uint64_t>(medium_, 1);
    Stop();
    credit_ -= Bounded(ticks);
    return 0;
  }

  // How many have gone untimed since this last returned any. It waits until they are many.
  uint64_t TakeSkipped() noexcept {
    constexpr uint64_t kMany = 4096;
    return untimed_ == 0 && skipped_ >= kMany ? std::exchange(skipped_, 0) : 0;
  }

 private:
  static constexpr uint64_t kFastTicks = 64;
  static constexpr uint64_t kPacePolls = 64;
  static constexpr int64_t kShare = 16;
  static constexpr int64_t kTrust = 32;
  static constexpr int64_t kMaxSaved = 1 << 15;
  static constexpr uint64_t kMaxTicks = uint64_t{1} << 48;  // So that no sum overflows.

  static int64_t Bounded(uint64_t ticks) noexcept {
    return static_cast<int64_t>(std::min(ticks, kMaxTicks));
  }

  // The last hundred or so count most.
  void NoteMedium(uint64_t ticks, uint64_t inside) noexcept {
    const int fading = medium_ > 32 * kMediumTicks ? 1 : 0;
    medium_ = (medium_ >> fading) + ticks;
    medium_inside_ = (medium_inside_ >> fading) + inside;
  }

  uint32_t untimed_ = 0;
  uint32_t stride_ = 0;  // What `untimed_` began at, unless it was stopped.
  uint64_t pace_ = 0;    // The ticks of kPacePolls polls in the last whole stride, or 0.
  uint32_t random_ = 0;
  uint64_t skipped_ = 0;  // With those that are yet to be.
  uint64_t medium_ = 0;
  uint64_t medium_inside_ = 0;
  int64_t credit_ = 0;
  int64_t balance_ = 0;  // The long time seen between polls, less kShare times that inside them.
  uint64_t ticks_ = 0;   // Until when credit has been earned.
};

}  // namespace libprof
