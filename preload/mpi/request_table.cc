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

bool RequestTable::MakeRoom(Handle handle) noexcept {
  // Another handle may happen to have the crowded one's bucket.
  const Bucket& bucket = BucketOf(handle);
  if (bucket.size >= kMaxSharingOneHandle && bucket.newest->handle == handle &&
      bucket.newest->older->handle == handle) {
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
  if (copy.communicator != nullptr) copy.pin = copy.communicator->weak_from_this().lock();
  return copy;
}

std::optional<Request> RequestTable::Take(Handle handle, uint64_t newest,
                                          uint32_t thread) noexcept {
  std::optional<Request> taken;
  Lock();
  Bucket& bucket = BucketOf(handle);
  if (Node* node = Find(bucket, handle, newest, thread)) {
    taken = PinnedCopy(node->request);
    // The copy's pin keeps the communicator until the lock has been left.
    if (HoldsLastPin(node->request)) node->request.communicator->requests.pin.reset();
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
  Lock();
  const bool pinned = communicator->requests.open != 0;
  if (pinned) communicator->requests.pin = communicator;
  Unlock();
  return pinned;
}

size_t RequestTable::CountOpen() noexcept {
  Lock();
  const size_t open = open_receives_ + open_sends();
  Unlock();
  return open;
}

size_t RequestTable::ListReceives(std::vector<Request>& listed) noexcept {
  listed.clear();
  Lock();
  for (const ReceiveLink* link = receives_.next;
       link != &receives_ && listed.size() < listed.capacity(); link = link->next) {
    listed.push_back(PinnedCopy(static_cast<const Node*>(link)->request));
  }
  const size_t open = open_receives_;
  Unlock();
  return open;
}

}  // namespace libprof::mpi
