#include "preload/mpi/request_table.h"

namespace libprof::mpi {
namespace {

constexpr uint32_t kNoNode = ~uint32_t{0};
constexpr size_t kInitialRequests = 256;

// A program may drop the handles of finished sends without harm, so it must cost us nothing either.
constexpr uint32_t kMaxRingSize = 1 << 13;

bool IsReceive(const Request& request) {
  return request.key.action == static_cast<uint16_t>(Action::kReceive);
}

}  // namespace

RequestTable::RequestTable(bool concurrent) : concurrent_(concurrent), first_free_(kNoNode) {
  rings_.reserve(kInitialRequests);
  nodes_.reserve(kInitialRequests);
}

inline std::unique_lock<std::mutex> RequestTable::Lock() noexcept {
  return concurrent_ ? std::unique_lock(mutex_) : std::unique_lock<std::mutex>();
}

inline void RequestTable::Unlink(Rings::iterator ring, uint32_t index) noexcept {
  Node& node = nodes_[index];
  if (--ring.value().size == 0) {
    rings_.erase(ring->first, HandleHash()(ring->first));
  } else {
    nodes_[node.older].newer = node.newer;
    nodes_[node.newer].older = node.older;
    if (ring->second.oldest == index) ring.value().oldest = node.newer;
  }
  open_receives_ -= IsReceive(node.request) ? 1 : 0;
  node.request.id = 0;
  node.newer = first_free_;
  first_free_ = index;
}

uint64_t RequestTable::Add(Handle handle, const Request& request) {
  const std::unique_lock lock = Lock();
  if (first_free_ == kNoNode) [[unlikely]] {
    nodes_.emplace_back().newer = kNoNode;
    first_free_ = static_cast<uint32_t>(nodes_.size() - 1);
  }
  const uint32_t index = first_free_;
  const auto ring = rings_.try_emplace(handle, Ring{index, 0}).first;
  Node& node = nodes_[index];
  first_free_ = node.newer;

  node.request = request;
  const uint64_t id = node.request.id = newest() + 1;
  newest_.store(id, std::memory_order_relaxed);
  open_receives_ += IsReceive(request) ? 1 : 0;
  if (request.communicator != nullptr) request.communicator->AddUsers(1, concurrent_);

  Node& oldest = nodes_[ring->second.oldest];
  node.newer = ring->second.oldest;
  node.older = ring->second.size == 0 ? index : oldest.older;
  nodes_[node.older].newer = index;
  oldest.older = index;
  if (++ring.value().size > kMaxRingSize) [[unlikely]] {
    if (Communicator* used = oldest.request.communicator) used->AddUsers(-1, concurrent_);
    Unlink(ring, ring->second.oldest);
  }
  return id;
}

bool RequestTable::Take(Handle handle, uint64_t newest, const void* thread,
                        Request& taken) noexcept {
  const std::unique_lock lock = Lock();
  const auto ring = rings_.find(handle);
  if (ring == rings_.end()) return false;
  uint32_t index = ring->second.oldest;
  const Request& oldest = nodes_[index].request;
  if (oldest.id > newest) return false;
  // Sends that share a handle are taken in order. Otherwise the handle was recycled, and this call
  // was given its latest meaning from before the call began.
  if (ring->second.size > 1 && (IsReceive(oldest) || oldest.thread != thread ||
                                IsReceive(nodes_[nodes_[index].older].request))) {
    do {
      index = nodes_[index].older;
    } while (nodes_[index].request.id > newest);
  }
  taken = nodes_[index].request;
  Unlink(ring, index);
  return true;
}

size_t RequestTable::ListReceives(size_t most, std::vector<Request>& listed) {
  const std::unique_lock lock = Lock();
  listed.clear();
  for (const Node& node : nodes_) {
    if (listed.size() == std::min(most, open_receives_)) break;
    if (node.request.id == 0 || !IsReceive(node.request)) continue;
    listed.push_back(node.request);
    node.request.communicator->AddUsers(1, concurrent_);
  }
  return open_receives_;
}

}  // namespace libprof::mpi
