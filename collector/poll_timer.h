#pragma once

#include <algorithm>
#include <cstdint>
#include <utility>

namespace libprof {

// Chooses the polls whose end is timed. Every poll's begin is, so an untimed one leaves only this
// open: how much of the time until the next call was inside it. Where polls follow each other
// closely, that is taken from the last poll that was timed.
//
// A long interval after an untimed poll is booked as the program's, which may be wrong. So polls go
// untimed only on credit. Such intervals use it up, and so do timed polls that were long. It is
// earned by a sixteenth of all time, and by long intervals after timed polls, as long as timed polls
// show that 15 of 16 parts of such time are the program's.
class PollTimer {
 public:
  static constexpr uint64_t kLongTicks = 512;  // 1 to 2 us.

  bool MaySkip() const noexcept { return untimed_ != 0; }
  [[gnu::always_inline]] bool TrySkip() noexcept {
    if (untimed_ == 0) return false;
    --untimed_;
    return true;
  }

  // The next poll is to be timed.
  void Stop() noexcept { skipped_ -= std::exchange(untimed_, 0); }

  // How many have gone untimed since this last returned any. It waits until they are many.
  uint64_t TakeSkipped() noexcept {
    constexpr uint64_t kMany = 4096;
    return untimed_ == 0 && skipped_ >= kMany ? std::exchange(skipped_, 0) : 0;
  }

  // From the end of a timed poll, or the begin of an untimed one, to the next call.
  void NoteInterval(uint64_t ticks, bool was_timed) noexcept {
    if (ticks <= kLongTicks) return;
    Stop();
    const int64_t length = Bounded(ticks);
    if (!was_timed) {
      credit_ -= length;
      return;
    }
    balance_ = std::min(balance_ + length, kTrust * length);
    if (balance_ > 0) credit_ = std::max(credit_, std::min<int64_t>(credit_, 0) + kTrust * length);
  }

  void NoteTimed(uint64_t duration) noexcept {
    if (duration <= kLongTicks) return;
    Stop();
    credit_ = std::min(credit_, kMaxSaved) - Bounded(duration);
    balance_ = std::max(balance_ - kShare * Bounded(duration), -Bounded(kMaxTicks));
  }

  // After a short timed poll that followed another closely.
  void Schedule(uint64_t now_ticks) noexcept {
    const int64_t earned = Bounded(now_ticks - std::exchange(ticks_, now_ticks)) / kShare;
    credit_ = std::max(credit_, std::min(credit_ + earned, kMaxSaved));
    // At random, so that the timed polls are not always those of one place in a loop.
    random_ = random_ * 1664525 + 1013904223;
    Stop();
    if (credit_ >= 0) skipped_ += untimed_ = 32 + (random_ >> 26);
  }

 private:
  static constexpr int64_t kShare = 16;
  static constexpr int64_t kTrust = 32;
  static constexpr int64_t kMaxSaved = 1 << 15;
  static constexpr uint64_t kMaxTicks = uint64_t{1} << 48;  // So that no sum overflows.

  static int64_t Bounded(uint64_t ticks) noexcept {
    return static_cast<int64_t>(std::min(ticks, kMaxTicks));
  }

  uint32_t untimed_ = 0;
  uint32_t random_ = 0;
  uint64_t skipped_ = 0;  // With those that are yet to be.
  int64_t credit_ = 0;
  int64_t balance_ = 0;  // The long time seen between polls, less kShare times that inside them.
  uint64_t ticks_ = 0;  // Until when credit has been earned.
};

}  // namespace libprof
