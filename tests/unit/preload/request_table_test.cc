#include "preload/mpi/request_table.h"

#include <gtest/gtest.h>

namespace libprof::mpi {
namespace {

class RequestTableTest : public testing::Test {
 protected:
  // Its id, which is also the time of its posting, or 0 if it was not kept.
  uint64_t Add(Handle handle, Action action, uint32_t thread = 0) {
    Request* request = table_.Add(handle, action == Action::kReceive);
    if (request == nullptr) return 0;
    ++now_;
    *request = {.id = now_, .posted_ticks = now_, .thread = thread};
    request->key.kind = ShapeKey::Kind(0, action, kPosts);
    return now_;
  }

  // The request's id, or 0.
  uint64_t Take(Handle handle, uint64_t begin_ticks, uint32_t thread = 0) {
    Request* request = table_.Find(handle, begin_ticks, thread);
    if (request == nullptr) return 0;
    table_.Remove(*request);
    return request->id;
  }

  uint64_t now_ = 0;
  RequestTable table_;
};

TEST_F(RequestTableTest, SendsThatShareAHandleEndInOrder) {
  for (int i = 0; i < 3; ++i) Add(7, Action::kSend);
  EXPECT_EQ(Take(7, 3), 1U);
  EXPECT_EQ(Take(7, 3), 2U);
  EXPECT_EQ(Take(7, 3), 3U);
  EXPECT_EQ(Take(7, 3), 0U);
}

// Thread 1 is given the handle, and completes it, before thread 0's wrapper has seen its own end.
TEST_F(RequestTableTest, ARecycledHandleMeansWhatItDidWhenTheCallBegan) {
  const uint64_t first = Add(7, Action::kReceive, 0);
  const uint64_t second = Add(7, Action::kReceive, 1);
  const uint64_t third = Add(7, Action::kSend, 1);
  EXPECT_EQ(Take(7, second, 1), second);
  EXPECT_EQ(Take(7, first, 0), first);
  EXPECT_EQ(Take(7, first, 0), 0U);
  EXPECT_EQ(Take(7, third, 1), third);
}

TEST_F(RequestTableTest, GrowsWithTheRequestsThatAreOpen) {
  constexpr uint64_t kRequests = 50'000;
  for (Handle handle = 1; handle <= kRequests; ++handle) Add(handle * 64, Action::kReceive);
  EXPECT_EQ(table_.open_receives(), kRequests);
  uint64_t listed = 0;
  table_.ForReceives([&](const Request& request) { return request.id == ++listed; });
  EXPECT_EQ(listed, kRequests);
  for (Handle handle = kRequests; handle >= 1; --handle)
    ASSERT_EQ(Take(handle * 64, kRequests), handle);
  EXPECT_EQ(table_.open_receives() + table_.open_sends(), 0U);
}

TEST_F(RequestTableTest, KeepsOnlySoManyOfEndlessSendsThatNobodyWaitsFor) {
  const uint64_t receive = Add(9, Action::kReceive);
  uint64_t kept = 0;
  for (int i = 0; i < 100'000; ++i) kept += Add(7, Action::kSend) != 0 ? 1 : 0;
  EXPECT_EQ(kept, RequestTable::kMaxSharingOneHandle);
  EXPECT_EQ(table_.open_sends(), kept);
  EXPECT_EQ(Take(9, now_), receive);
}

}  // namespace
}  // namespace libprof::mpi
