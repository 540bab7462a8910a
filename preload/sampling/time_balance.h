#pragma once

#include <algorithm>
#include <cstdint>

namespace libprof::sampling {

// Holds the weights of a thread's samples in one state to what the kernel has counted of it.
//
// A sample stands for the time since the one before, which is unbiased as long as the sampler wakes
// when it means to. One that shares the thread's core may be woken late, and then just as the
// thread blocks. So each sample also takes a part of what is owed.
class TimeBalance {
 public:
  // Of the time since the thread was last seen.
  void Count(int64_t ns) { owed_ns_ += ns; }

  // The weight of a sample that found it in this state. A process that was stopped for a while has
  // no more than `slack_ns` of that put down to any state.
  int64_t Pay(int64_t elapsed_ns, int64_t slack_ns) {
    const int64_t ns = std::clamp<int64_t>(elapsed_ns + (owed_ns_ - elapsed_ns) / 4, 0,
                                           std::max<int64_t>(owed_ns_ + slack_ns, 0));
    owed_ns_ -= ns;
    return ns;
  }

  int64_t owed_ns() const { return owed_ns_; }

  // Up to `ns` of what is owed.
  int64_t Take(int64_t ns) {
    const int64_t taken = std::clamp<int64_t>(owed_ns_, 0, ns);
    owed_ns_ -= taken;
    return taken;
  }

  // When it is found in another state. The counters have errors, such as a virtual machine's stolen
  // time, which must not pile up and be paid at once.
  void Limit(int64_t ns) { owed_ns_ = std::clamp(owed_ns_, -ns, ns); }

 private:
  int64_t owed_ns_ = 0;
};

}  // namespace libprof::sampling
