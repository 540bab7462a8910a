#pragma once

#include <algorithm>
#include <cstdint>

namespace libprof {

// Chooses the polls whose end is timed. Every poll's begin is, so an untimed one leaves only this
// open: how much of the time until the next call was inside it. Where polls follow each other
// closely, that is taken from the last poll that was timed.
//
// A long interval after an untimed poll is booked as the program's, which may be wrong. So polls go
// untimed only on credit. Such intervals use it up, and so do timed polls that were long. It is
// earned by long intervals that were seen to be the program's, and by a sixteenth of all time.
class PollTimer {
 public:
  static constexpr uint64_t kLongTicks = 512;  // 1 to 2 us.

  [[gnu::always_inline]] bool TrySkip() noexcept {
    if (untimed_ == 0) return false;
    --untimed_;
    return true;
  }

  // The next poll is to be timed.
  void Stop() noexcept { untimed_ = 0; }

  // From the end of a timed poll, or the begin of an untimed one, to the next call.
  void NoteInterval(uint64_t ticks, bool was_timed) noexcept {
    if (ticks <= kLongTicks) return;
    const auto length = static_cast<int64_t>(std::min(ticks, kMaxTicks));
    credit_ = was_timed ? std::max(credit_, std::min<int64_t>(credit_, 0) + kTrust * length)
                        : credit_ - length;
    Stop();
  }

  // After a timed poll that followed another closely.
  void Schedule(uint64_t duration, uint64_t now_ticks) noexcept {
    const auto earned = static_cast<int64_t>(std::min(now_ticks - ticks_, kMaxTicks) / kShare);
    credit_ = std::max(credit_, std::min(credit_ + earned, kMaxSaved));
    ticks_ = now_ticks;
    // Polls that are long cost the trust too.
    if (duration > kLongTicks)
      credit_ = std::min(credit_, kMaxSaved) - static_cast<int64_t>(std::min(duration, kMaxTicks));
    // At random, so that the timed polls are not always those of one place in a loop.
    random_ = random_ * 1664525 + 1013904223;
    untimed_ = credit_ >= 0 && duration <= kLongTicks ? 16 + (random_ >> 27) : 0;
  }

 private:
  static constexpr uint64_t kShare = 16;
  static constexpr int64_t kTrust = 8;
  static constexpr int64_t kMaxSaved = 1 << 15;
  static constexpr uint64_t kMaxTicks = uint64_t{1} << 48;  // So that no sum overflows.

  uint32_t untimed_ = 0;
  uint32_t random_ = 0;
  int64_t credit_ = 0;
  uint64_t ticks_ = 0;  // Until when credit has been earned.
};

}  // namespace libprof
