// Threads share a RequestTable as MPI_THREAD_MULTIPLE lets them: a handle goes to the next thread
// as soon as MPI is done with it, and a communicator is freed while its requests are open.

#include <gtest/gtest.h>

#include <thread>

#include "preload/mpi/request_table.h"

namespace libprof::mpi {
namespace {

constexpr uint32_t kPosters = 4;
constexpr size_t kRounds = 300;
constexpr size_t kMaxOpen = 200;  // In each, which makes the table grow while it is used.

// Stands for MPI's own pool of handles.
class Handles {
 public:
  Handle Take() {
    const std::lock_guard lock(mutex_);
    if (free_.empty()) return ++made_ * 64;
    const Handle handle = free_.back();
    free_.pop_back();
    return handle;
  }
  void Return(Handle handle) {
    const std::lock_guard lock(mutex_);
    free_.push_back(handle);
  }

 private:
  std::mutex mutex_;
  Handle made_ = 0;
  std::vector<Handle> free_;
};

void PostAndEnd(uint32_t thread, RequestTable& table, Handles& handles) {
  for (size_t round = 0; round < kRounds; ++round) {
    auto communicator = std::make_shared<Communicator>(nullptr, CommunicatorInfo{}, nullptr);
    const std::weak_ptr<Communicator> freed = communicator;
    std::vector<std::pair<Handle, uint64_t>> open(1 + round * 7 % kMaxOpen);
    for (auto& [handle, id] : open) {
      handle = handles.Take();
      id = table
               .Add(handle,
                    [&](Request& request) {
                      request.key.action = static_cast<uint16_t>(Action::kReceive);
                      request.communicator = communicator.get();
                      request.thread = thread;
                    })
               .id;
    }
    ASSERT_TRUE(table.Pin(communicator));
    communicator.reset();
    for (const auto& [handle, id] : open) {
      ASSERT_FALSE(freed.expired());
      const uint64_t newest = table.newest();
      handles.Return(handle);
      uint64_t ended = 0;
      const bool usual = table.TryEnd(handle, newest, thread, [&](const Request& request) {
        ended = request.id;
        return true;
      });
      if (!usual) ended = table.Take(handle, newest, thread).value_or(Request{}).id;
      ASSERT_EQ(ended, id);
    }
  }
}

TEST(Concurrency, EachThreadEndsItsOwnRequestsWhileAnotherListsThem) {
  RequestTable table(/*concurrent=*/true);
  Handles handles;
  std::jthread lister([&](const std::stop_token& stop) {
    std::vector<Request> listed;
    listed.reserve(16);
    while (!stop.stop_requested()) {
      table.ListReceives(listed);
      for (const Request& request : listed) EXPECT_EQ(request.pin.get(), request.communicator);
      std::this_thread::yield();
    }
  });
  {
    std::vector<std::jthread> posters;
    posters.reserve(kPosters);
    for (uint32_t thread = 0; thread < kPosters; ++thread)
      posters.emplace_back([&, thread] { PostAndEnd(thread, table, handles); });
  }
  EXPECT_EQ(table.CountOpen(), 0U);
}

}  // namespace
}  // namespace libprof::mpi
