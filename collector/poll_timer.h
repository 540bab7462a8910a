#pragma once

#include <algorithm>
#include <cstdint>
#include <utility>

namespace libprof {

// Chooses which polls are timed: about one in 64 of a tight run. For the others the clock is read
// only at the begin. In the tightest runs it is not read at all, and the polls are taken to follow
// each other at the pace of the earlier ones.
//
// For an untimed poll it is unknown how much of the interval up to the next clock reading was spent
// inside the poll. That part is estimated from the timed polls, by the interval's length:
//
// - In a short interval, the poll gets as much time as the last timed poll took.
// - In a medium interval, it gets the share that timed polls have had of such intervals.
// - In a long interval, it gets nothing.
//
// The last rule is wrong if the poll itself was slow, so polls go untimed only while there is
// credit. Long intervals after untimed polls use credit up, and so do timed polls that were long. A
// sixteenth of all elapsed time is earned as credit. Long intervals after timed polls earn credit
// too, for as long as they add up to 16 times the time in long polls.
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

  // Decides how many of the next polls go untimed. It is called after a short timed poll that
  // closely followed another poll.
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

  // `ticks` is the time from the end of a timed poll to the next call.
  void NoteGap(uint64_t ticks) noexcept {
    if (ticks <= kShortTicks) return;
    if (ticks <= kMediumTicks) return NoteMedium(ticks, 0);
    const int64_t length = Bounded(ticks);
    balance_ = std::min(balance_ + length, kTrust * length);
    if (balance_ > 0) credit_ = std::max(credit_, std::min<int64_t>(credit_, 0) + kTrust * length);
  }

  // `ticks` is the time from the begin of an untimed poll to the next call. Returns how much of
  // that time is taken to be inside the poll, beyond the time of a short poll.
  uint64_t Apportion(uint64_t ticks) noexcept {
    if (ticks <= kShortTicks) return 0;
    if (ticks <= kMediumTicks) return ticks * medium_inside_ / std::max<uint64_t>(medium_, 1);
    Stop();
    credit_ -= Bounded(ticks);
    return 0;
  }

  // Returns how many polls have gone untimed since it last returned a count, or 0 while they are
  // few.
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

  // Both sums are halved from time to time, so that the last hundred or so intervals count most.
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
