#pragma once

#include <atomic>
#include <cstdint>

namespace libprof {

// Numbers the steps on one channel, across threads. proto/numbers.h says how.
struct ChannelCounter {
  std::atomic<uint64_t> next = 0;
  // `next` as a chunk left it, mixed with that chunk's stamp. A chunk that finds its own mark here
  // need not state the number, since its reader can count to it.
  std::atomic<uint64_t> mark = 0;
};

}  // namespace libprof
