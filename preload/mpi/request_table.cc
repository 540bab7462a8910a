#include "preload/mpi/request_table.h"

#include <algorithm>
#include <bit>
#include <utility>

#include "collector/guards.h"
#include "collector/log.h"

namespace libprof::mpi {
namespace {

constexpr size_t kInitialRequests = 256;
constexpr size_t kBucketsPerRequest = 4;

// A program may drop the handles of finished sends without harm, so it must cost us little too.
constexpr size_t kMaxSharingOneHandle = 1 << 13;

}  // namespace

RequestTable::RequestTable(bool concurrent) : concurrent_(concurrent) { Grow(); }

void RequestTable::Grow() {
  const size_t nodes = std::max(kInitialRequests, 2 * nodes_.size());
  const std::vector<Bucket> old =
      std::exchange(buckets_, std::vector<Bucket>(std::bit_ceil(nodes * kBucketsPerRequest)));
  bucket_mask_ = buckets_.size() - 1;
  for (const Bucket& bucket : old) {
    for (Node* next = bucket.oldest; next != nullptr;) {
      Node* node = std::exchange(next, next->newer);
      Append(BucketOf(node->handle), node);
    }
  }
  while (nodes_.size() < nodes) {
    Node& node = nodes_.emplace_back();
    node.newer = std::exchange(free_, &node);
  }
}

bool RequestTable::Replenish(Handle handle) noexcept {
  Bucket& bucket = BucketOf(handle);
  size_t sharing = 0;
  for (Node* next = bucket.newest; next != nullptr;) {
    Node* node = std::exchange(next, next->older);
    if (node->handle != handle || ++sharing <= kMaxSharingOneHandle / 2) continue;
    if (nodes_.size() < kMaxSharingOneHandle) break;
    node->request.pin.reset();
    Release(bucket, node);
  }
  try {
    const ErrnoGuard errno_guard;
    if (free_ == nullptr) Grow();
  } catch (const std::bad_alloc&) {
    log::WarnOnce("out of memory: some requests will not be seen to complete");
  }
  return free_ != nullptr;
}

// A thread's sends that share a handle are taken in order. Otherwise the handle was recycled, and
// the call was given its latest meaning from before the call began.
RequestTable::Node* RequestTable::Choose(const Bucket& bucket, Handle handle, uint64_t newest,
                                         uint32_t thread) noexcept {
  Node* latest = bucket.newest;
  while (latest != nullptr && (latest->handle != handle || latest->request.id > newest)) {
    latest = latest->older;
  }
  if (latest == nullptr || latest->request.IsReceive()) return latest;
  Node* oldest = bucket.oldest;
  while (oldest->handle != handle) oldest = oldest->newer;
  return oldest->request.thread == thread && !oldest->request.IsReceive() ? oldest : latest;
}

Request RequestTable::PinnedCopy(const Request& request) noexcept {
  Request copy = request;
  if (copy.communicator != nullptr && !copy.pin)
    copy.pin = copy.communicator->weak_from_this().lock();
  return copy;
}

std::optional<Request> RequestTable::Take(Handle handle, uint64_t newest,
                                          uint32_t thread) noexcept {
  std::optional<Request> taken;
  Lock();
  Bucket& bucket = BucketOf(handle);
  if (Node* node = Find(bucket, handle, newest, thread)) {
    taken = PinnedCopy(node->request);
    node->request.pin.reset();
    Release(bucket, node);
  }
  Unlock();
  return taken;
}

void RequestTable::Move(Handle handle, uint64_t newest, uint32_t thread, Handle to) noexcept {
  Lock();
  if (Node* node = Find(BucketOf(handle), handle, newest, thread)) {
    Unlink(BucketOf(handle), node);
    node->handle = to;
    Append(BucketOf(to), node);
  }
  Unlock();
}

bool RequestTable::Pin(const std::shared_ptr<Communicator>& communicator) noexcept {
  bool pinned = false;
  Lock();
  for (Node& node : nodes_) {
    if (node.request.id == 0 || node.request.communicator != communicator.get()) continue;
    node.request.pin = communicator;
    pinned = true;
  }
  Unlock();
  return pinned;
}

size_t RequestTable::ListReceives(std::vector<Request>& listed) noexcept {
  Lock();
  listed.clear();
  size_t open = 0;
  for (const Node& node : nodes_) {
    if (node.request.id == 0 || !node.request.IsReceive()) continue;
    if (open++ >= listed.capacity()) continue;
    listed.push_back(PinnedCopy(node.request));
  }
  Unlock();
  return open;
}

}  // namespace libprof::mpi
