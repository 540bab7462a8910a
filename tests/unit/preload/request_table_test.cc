#include "preload/mpi/request_table.h"

#include <gtest/gtest.h>

namespace libprof::mpi {
namespace {

class RequestTableTest : public testing::Test {
 protected:
  uint64_t Add(Handle handle, Action action, uint32_t thread = 0) {
    return table_
        .Add(handle,
             [&](Request& request) {
               request.key.action = static_cast<uint16_t>(action);
               request.communicator = nullptr;
               request.thread = thread;
             })
        .id;
  }

  // The request's id, or 0.
  uint64_t Take(Handle handle, uint64_t newest, uint32_t thread = 0) {
    const std::optional<Request> taken = table_.Take(handle, newest, thread);
    return taken ? taken->id : 0;
  }

  RequestTable table_{false};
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
  std::vector<Request> listed;
  listed.reserve(10);
  EXPECT_EQ(table_.ListReceives(listed), kRequests);
  EXPECT_EQ(listed.size(), 10U);
  EXPECT_EQ(listed.back().id, 10U);
  for (Handle handle = kRequests; handle >= 1; --handle)
    ASSERT_EQ(Take(handle * 64, kRequests), handle);
  EXPECT_EQ(table_.ListReceives(listed) + table_.CountOpen(), 0U);
}

TEST_F(RequestTableTest, KeepsOnlySoManyOfEndlessSendsThatNobodyWaitsFor) {
  const uint64_t receive = Add(9, Action::kReceive);
  uint64_t kept = 0;
  for (int i = 0; i < 100'000; ++i)
    kept += table_.Add(7, [](Request& request) { request = {}; }).kept ? 1 : 0;
  EXPECT_EQ(kept, RequestTable::kMaxSharingOneHandle);
  EXPECT_EQ(table_.CountOpen(), kept + 1);
  EXPECT_EQ(Take(9, table_.newest()), receive);
}

}  // namespace
}  // namespace libprof::mpi
