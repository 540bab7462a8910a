#pragma once

#include <atomic>
#include <cstdint>

namespace libprof {

// Numbers the operations on one channel, across threads. proto/numbers.h says how.
struct ChannelCounter {
  std::atomic<uint64_t> next = 0;
  // Stands for the chunk that took the last number. One that finds its own mark need not state the
  // next, since its reader can count to it. Where threads may come at once, `next` is added in.
  std::atomic<uint64_t> mark = 0;
};

}  // namespace libprof
