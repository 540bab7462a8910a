#pragma once

#include <atomic>
#include <cstdint>

namespace libprof {

// Numbers the operations on one channel, across threads. proto/numbers.h says how.
struct ChannelCounter {
  std::atomic<uint64_t> next = 0;
  // Identifies the chunk that took the last number. A chunk that finds its own mark here need not
  // store the next number, since its reader can count up to it. Where several threads may call at
  // once, `next` is added to the mark, so that a number that another thread took changes it.
  std::atomic<uint64_t> mark = 0;
};

}  // namespace libprof
