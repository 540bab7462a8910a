// Threads use OpenRequests as MPI_THREAD_MULTIPLE lets them: a handle goes to the next thread
// as soon as MPI is done with it, and a communicator is freed while its requests are open.
// Halfway, one is handed another's request, which joins their tables.

#include <gtest/gtest.h>

#include <thread>

#include "preload/mpi/open_requests.h"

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

std::atomic<uint64_t> now = 0;

uint64_t Post(OpenRequests::Share& own, Handle handle, Communicator* communicator,
              uint32_t thread) {
  const uint64_t ticks = ++now;
  const OpenRequests::Locked table(own);
  Request& request = *table->Add(handle, true);
  request = {
      .communicator = communicator, .id = own.NextId(), .posted_ticks = ticks, .thread = thread};
  request.key.kind = ShapeKey::Kind(0, Action::kReceive, kPosts);
  return request.id;
}

// The id of the request, or 0.
uint64_t End(OpenRequests::Share& own, Handle handle, uint64_t begin_ticks, uint32_t thread) {
  const OpenRequests::Locked table(own);
  Request* request = table->Find(handle, begin_ticks, thread);
  if (request == nullptr) return 0;
  table->Remove(*request);
  return request->id;
}

void HandOver(OpenRequests& requests, OpenRequests::Share& own, Handles& handles) {
  OpenRequests::Share& other = requests.Acquire();
  const Handle handle = handles.Take();
  const uint64_t id = Post(other, handle, nullptr, kPosters);
  EXPECT_FALSE(requests.JoinIfElsewhere(own, 1, ++now));
  EXPECT_EQ(End(own, handle, ++now, 0), 0U);
  EXPECT_TRUE(requests.JoinIfElsewhere(own, handle, now));
  EXPECT_EQ(End(own, handle, now, 0), id);
}

void PostAndEnd(uint32_t thread, OpenRequests& requests, Handles& handles) {
  OpenRequests::Share& own = requests.Acquire();
  std::weak_ptr<Communicator> first;
  for (size_t round = 0; round < kRounds; ++round) {
    auto communicator = std::make_shared<Communicator>(nullptr, CommunicatorInfo{}, nullptr);
    const std::weak_ptr<Communicator> freed = communicator;
    communicator->NoteRequest();
    if (round == 0) first = freed;
    std::vector<std::pair<Handle, uint64_t>> open(1 + round * 7 % kMaxOpen);
    for (auto& [handle, id] : open) {
      handle = handles.Take();
      id = Post(own, handle, communicator.get(), thread);
    }
    requests.Keep(std::move(communicator));
    if (thread == 0 && round == kRounds / 2) HandOver(requests, own, handles);
    for (const auto& [handle, id] : open) {
      ASSERT_FALSE(freed.expired());
      const uint64_t begin_ticks = ++now;
      handles.Return(handle);
      ASSERT_EQ(End(own, handle, begin_ticks, thread), id);
    }
  }
  EXPECT_TRUE(first.expired());
}

TEST(Concurrency, EachThreadEndsItsOwnRequestsWhileAnotherListsThem) {
  OpenRequests requests(/*concurrent=*/true);
  Handles handles;
  std::vector<OpenRequests::Listed> listed;
  {
    const std::jthread lister([&](const std::stop_token& stop) {
      while (!stop.stop_requested()) {
        requests.ListReceives(16, listed);
        for (const auto& request : listed) EXPECT_EQ(request.pin.get(), request.communicator);
        listed.clear();
        std::this_thread::yield();
      }
    });
    std::vector<std::jthread> posters;
    posters.reserve(kPosters);
    for (uint32_t thread = 0; thread < kPosters; ++thread)
      posters.emplace_back([&, thread] { PostAndEnd(thread, requests, handles); });
  }
  EXPECT_EQ(requests.ListReceives(16, listed), 0U);
}

}  // namespace
}  // namespace libprof::mpi
