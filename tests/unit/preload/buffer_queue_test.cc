#include "preload/cuda/buffer_queue.h"

#include <gtest/gtest.h>

#include <set>

namespace libprof::cuda {
namespace {

using Fate = BufferQueue::Fate;

TEST(BufferQueue, LendsWithoutLimitAndQueuesOnly32MiB) {
  static BufferQueue& queue = *new BufferQueue;
  std::set<uint8_t*> buffers;
  for (uint64_t i = 0; i < 40; ++i) buffers.insert(queue.Lend(100 + i));
  ASSERT_EQ(buffers.size(), 40);
  EXPECT_EQ(queue.OldestLoan(), 100);

  int refused = 0;
  for (uint8_t* buffer : buffers) {
    if (queue.Return({buffer, BufferQueue::kBufferBytes}) != Fate::kRefused) continue;
    ++refused;
    queue.Recycle(buffer);
  }
  EXPECT_EQ(refused, 8);
  EXPECT_EQ(queue.OldestLoan(), std::nullopt);
  uint8_t strange = 0;
  EXPECT_EQ(queue.Return({&strange, 1}), Fate::kNotOurs);

  int taken = 0;
  for (; const auto full = queue.Take(); ++taken) queue.Recycle(full->buffer);
  EXPECT_EQ(taken, 32);
  EXPECT_EQ(queue.Return({queue.Lend(0), BufferQueue::kBufferBytes}), Fate::kQueued);
}

}  // namespace
}  // namespace libprof::cuda
