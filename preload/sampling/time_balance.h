#pragma once

#include <algorithm>
#include <cstdint>

namespace libprof::sampling {

// Corrects the weights of a thread's samples in one state, so that they add up to the time that the
// kernel has counted in that state.
//
// A sample stands for the time since the sample before. That is unbiased as long as the sampler
// wakes when it means to. But a sampler that shares the thread's core may be woken late, just as
// the thread blocks, and so sees it blocked too often. The balance is the counted time that no
// sample has been given yet, which is called owed here. Each sample's weight is moved a quarter of
// the way towards the balance.
class TimeBalance {
 public:
  // Adds time that the kernel has counted in this state since the thread was last seen.
  void Count(int64_t ns) { owed_ns_ += ns; }

  // Returns the weight of a sample that found the thread in this state. The weight exceeds what is
  // owed by at most `slack_ns`, so the time for which a process was stopped is not given to any
  // state.
  int64_t Pay(int64_t elapsed_ns, int64_t slack_ns) {
    const int64_t ns = std::clamp<int64_t>(elapsed_ns + (owed_ns_ - elapsed_ns) / 4, 0,
                                           std::max<int64_t>(owed_ns_ + slack_ns, 0));
    owed_ns_ -= ns;
    return ns;
  }

  int64_t owed_ns() const { return owed_ns_; }

  // Removes up to `ns` from what is owed, and returns how much that was.
  int64_t Take(int64_t ns) {
    const int64_t taken = std::clamp<int64_t>(owed_ns_, 0, ns);
    owed_ns_ -= taken;
    return taken;
  }

  // Called when the thread is found in another state. The kernel's counts have errors, such as a
  // virtual machine's stolen time, which must not pile up and then go to one sample.
  void Limit(int64_t ns) { owed_ns_ = std::clamp(owed_ns_, -ns, ns); }

 private:
  int64_t owed_ns_ = 0;
};

}  // namespace libprof::sampling
