#include "preload/mpi/request_table.h"

#include <algorithm>
#include <bit>
#include <utility>

#include "collector/guards.h"
#include "collector/log.h"

namespace libprof::mpi {
namespace {

constexpr size_t kInitialRequests = 128;
constexpr size_t kBucketsPerRequest = 8;
constexpr size_t kMinBuckets = 2048;

}  // namespace

RequestTable::RequestTable() { Grow(); }

void RequestTable::Rehash(size_t capacity) {
  const size_t buckets = std::max(kMinBuckets, std::bit_ceil(capacity * kBucketsPerRequest));
  const std::vector<Node*> old = std::exchange(buckets_, std::vector<Node*>(buckets));
  bucket_shift_ = 32 - std::countr_zero(buckets);
  for (Node* next : old) {
    for (size_t left = next != nullptr ? next->size : 0; left != 0; --left) {
      Node* node = std::exchange(next, next->newer);
      Append(BucketOf(node->handle), node);
    }
  }
}

void RequestTable::Grow() {
  const size_t capacity = std::max(kInitialRequests, 2 * capacity_);
  Rehash(capacity);
  for (; capacity_ < capacity; ++capacity_) {
    Node& node = nodes_.emplace_back();
    node.newer = std::exchange(free_, &node);
  }
}

bool RequestTable::MakeRoom(Handle handle) noexcept {
  // Another handle may happen to have the crowded one's bucket.
  const Node* oldest = BucketOf(handle);
  if (oldest != nullptr && oldest->size >= kMaxSharingOneHandle &&
      oldest->older->handle == handle && oldest->older->older->handle == handle) {
    return false;
  }
  try {
    const ErrnoGuard errno_guard;
    if (free_ == nullptr) Grow();
  } catch (const std::bad_alloc&) {
    log::WarnOnce("out of memory: some requests are recorded as ending when they are posted");
  }
  return free_ != nullptr;
}

// A thread's sends that share a handle are taken in order. Otherwise the handle was recycled, and
// the call was given its latest meaning from before the call began.
RequestTable::Node* RequestTable::Choose(Node* oldest, Handle handle, uint64_t begin_ticks,
                                         uint32_t thread) noexcept {
  Node* latest = oldest->older;
  for (; latest->handle != handle || latest->posted_ticks > begin_ticks; latest = latest->older) {
    if (latest == oldest) return nullptr;
  }
  if (latest->IsReceive()) return latest;
  while (oldest->handle != handle) oldest = oldest->newer;
  return oldest->thread == thread && !oldest->IsReceive() ? oldest : latest;
}

void RequestTable::Move(Request& request, Handle to) noexcept {
  auto* node = static_cast<Node*>(&request);
  Unlink(node);
  node->handle = to;
  Append(BucketOf(to), node);
}

void RequestTable::Absorb(const std::vector<RequestTable*>& others) {
  std::vector<std::pair<Node*, RequestTable*>> moving;
  for (RequestTable* other : others)
    other->ForAll([&](Request& open) { moving.emplace_back(static_cast<Node*>(&open), other); });
  std::ranges::sort(moving, {}, [](const auto& move) {
    return std::pair(move.first->posted_ticks, move.first->id);
  });
  Rehash(capacity_ + moving.size());
  capacity_ += moving.size();
  for (const auto& [node, other] : moving) {
    other->Leave(node);
    Enter(BucketOf(node->handle), node, node->IsReceive());
  }
}

}  // namespace libprof::mpi
