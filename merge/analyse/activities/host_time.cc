#include "merge/analyse/activities/host_time.h"

namespace libprof {

void CudaTime::Add(int64_t begin_ns, int64_t end_ns, int64_t busy_ns) {
  if (!stretches_.empty()) begin_ns = std::max(begin_ns, stretches_.back().end_ns);
  if (end_ns <= begin_ns) return;
  stretches_.push_back({begin_ns, end_ns, std::min(busy_ns, end_ns - begin_ns)});
  if (stretches_.size() < kMaxStretches) return;
  for (size_t at = 0; at < kMaxStretches / 4; ++at) {
    const Stretch one = stretches_[2 * at];
    const Stretch other = stretches_[2 * at + 1];
    stretches_[at] = {one.begin_ns, other.end_ns, one.busy_ns + other.busy_ns};
  }
  stretches_.erase(stretches_.begin() + kMaxStretches / 4, stretches_.begin() + kMaxStretches / 2);
}

int64_t CudaTime::Between(int64_t begin_ns, int64_t end_ns) const {
  int64_t total_ns = 0;
  for (auto at = std::ranges::upper_bound(stretches_, begin_ns, {}, &Stretch::end_ns);
       at != stretches_.end() && at->begin_ns < end_ns; ++at) {
    total_ns += Overlap(at->begin_ns, at->end_ns, at->busy_ns, begin_ns, end_ns);
  }
  return total_ns;
}

}  // namespace libprof
