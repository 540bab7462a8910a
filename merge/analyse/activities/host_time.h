// What a host thread was doing while its GPU waited.
#pragma once

#include <deque>

#include "merge/analyse/mpi_time.h"

namespace libprof {

// One thread's time in CUDA calls, in bounded memory: the further back, the coarser.
class CudaTime {
 public:
  // In the order that they began. A run of polls is busy for only part of its time.
  void Add(int64_t begin_ns, int64_t end_ns, int64_t busy_ns);
  int64_t Between(int64_t begin_ns, int64_t end_ns) const;

 private:
  static constexpr size_t kMaxStretches = 2048;

  struct Stretch {
    int64_t begin_ns;
    int64_t end_ns;
    int64_t busy_ns;
  };

  std::deque<Stretch> stretches_;
};

}  // namespace libprof
