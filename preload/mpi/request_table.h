#pragma once

#include <atomic>
#include <deque>
#include <optional>
#include <vector>

#include "collector/spin_lock.h"
#include "preload/mpi/communicator.h"

namespace libprof::mpi {

// An operation that was posted and has not been seen to complete.
struct Request {
  ShapeKey key;
  uint64_t id;
  Communicator* communicator;  // May be null.
  ChannelCounter* counter;
  uint32_t chunk_stamp;  // Of the chunk that holds its posting.
  uint32_t thread;
  uint64_t cancelled_id;              // Equal to `id` once the program has asked to cancel it.
  std::shared_ptr<Communicator> pin;  // Set in a copy, which may outlive the communicator's use.

  bool IsReceive() const noexcept { return key.action == static_cast<uint16_t>(Action::kReceive); }
};

// Open requests by handle. A handle may stand for several at once: MPI libraries give all sends
// that finished at once the same one, and give a handle to another thread as soon as it is
// complete, before our wrapper has seen that.
//
// No operation's cost follows how many requests are open, or have been.
//
// Threads: any, at once only if `concurrent`.
class RequestTable {
 public:
  // A program may drop the handles of finished sends without harm, so it must cost us little too.
  static constexpr uint32_t kMaxSharingOneHandle = 1 << 13;

  struct Added {
    uint64_t id;
    bool kept;
  };

  explicit RequestTable(bool concurrent);
  RequestTable(const RequestTable&) = delete;
  RequestTable& operator=(const RequestTable&) = delete;

  // The id of the request posted last.
  uint64_t newest() const noexcept { return newest_.load(std::memory_order_relaxed); }

  size_t CountOpen() noexcept;
  // Those that are not receives. Any thread may ask, also where the table is not `concurrent`.
  size_t open_sends() const noexcept { return open_sends_.load(std::memory_order_relaxed); }

  // `describe` fills in the request, all but the id. One that is not kept, for want of memory or as
  // too many share its handle, will not be found again: the caller must record its end at once.
  template <typename Describe>
  [[gnu::always_inline]] Added Add(Handle handle, Describe describe) noexcept {
    Lock();
    const uint64_t id = newest() + 1;
    newest_.store(id, std::memory_order_relaxed);
    const bool kept =
        (free_ != nullptr && BucketOf(handle).size < kMaxSharingOneHandle) || MakeRoom(handle);
    if (kept) [[likely]] {
      Node* node = free_;
      free_ = node->newer;
      node->handle = handle;
      describe(node->request);
      node->request.id = id;
      Append(BucketOf(handle), node);
      Enter(node);
    }
    Unlock();
    return {id, kept};
  }

  // Ends the request that `thread` has just completed, in a call that began when the newest request
  // was `newest`, if `accept` returns true for it. That runs under the lock, and is not offered
  // the last request of a pinned communicator. False if the request is known and still open.
  template <typename Accept>
  [[gnu::always_inline]] bool TryEnd(Handle handle, uint64_t newest, uint32_t thread,
                                     Accept accept) noexcept {
    Lock();
    Bucket& bucket = BucketOf(handle);
    Node* node = Find(bucket, handle, newest, thread);
    const bool ended = node != nullptr && !HoldsLastPin(node->request) && accept(node->request);
    if (ended) [[likely]]
      Release(bucket, node);
    Unlock();
    return ended || node == nullptr;
  }

  // Ends the same request, and returns it.
  std::optional<Request> Take(Handle handle, uint64_t newest, uint32_t thread) noexcept;

  // Files the same request under another handle.
  void Move(Handle handle, uint64_t newest, uint32_t thread, Handle to) noexcept;

  // Shows the same request to `visit`, under the lock, if there is one.
  template <typename Visitor>
  [[gnu::always_inline]] void Visit(Handle handle, uint64_t newest, uint32_t thread,
                                    Visitor visit) noexcept {
    Lock();
    if (Node* node = Find(BucketOf(handle), handle, newest, thread)) visit(node->request);
    Unlock();
  }

  // Copies as many open receives as `listed` has capacity for, oldest first, and returns how many
  // are open.
  size_t ListReceives(std::vector<Request>& listed) noexcept;

  // Keeps a communicator alive for its open requests. False if it has none.
  bool Pin(const std::shared_ptr<Communicator>& communicator) noexcept;

 private:
  // The open receives, in a ring.
  struct ReceiveLink {
    ReceiveLink* previous = this;
    ReceiveLink* next = this;
  };
  // In its bucket's list, or by `newer` in the free list.
  struct Node : ReceiveLink {
    Request request;
    Handle handle;
    Node* older;
    Node* newer;
  };
  struct Bucket {
    Node* oldest = nullptr;
    Node* newest = nullptr;
    uint32_t size = 0;
  };

  void Lock() noexcept {
    if (concurrent_) lock_.lock();
  }
  void Unlock() noexcept {
    if (concurrent_) lock_.unlock();
  }

  Bucket& BucketOf(Handle handle) noexcept { return buckets_[HandleHash()(handle) & bucket_mask_]; }

  static void Append(Bucket& bucket, Node* node) noexcept {
    node->older = bucket.newest;
    node->newer = nullptr;
    (bucket.newest != nullptr ? bucket.newest->newer : bucket.oldest) = node;
    bucket.newest = node;
    ++bucket.size;
  }

  static void Unlink(Bucket& bucket, Node* node) noexcept {
    (node->older != nullptr ? node->older->newer : bucket.oldest) = node->newer;
    (node->newer != nullptr ? node->newer->older : bucket.newest) = node->older;
    --bucket.size;
  }

  static bool HoldsLastPin(const Request& request) noexcept {
    const Communicator* communicator = request.communicator;
    return communicator != nullptr && communicator->requests.pin &&
           communicator->requests.open == 1;
  }

  [[gnu::always_inline]] void Enter(Node* node) noexcept {
    if (Communicator* communicator = node->request.communicator) ++communicator->requests.open;
    if (!node->request.IsReceive())
      return open_sends_.store(open_sends() + 1, std::memory_order_relaxed);
    ++open_receives_;
    node->next = &receives_;
    node->previous = receives_.previous;
    receives_.previous = node->previous->next = node;
  }

  [[gnu::always_inline]] void Release(Bucket& bucket, Node* node) noexcept {
    Unlink(bucket, node);
    if (Communicator* communicator = node->request.communicator) --communicator->requests.open;
    if (node->request.IsReceive()) {
      --open_receives_;
      node->previous->next = node->next;
      node->next->previous = node->previous;
    } else {
      open_sends_.store(open_sends() - 1, std::memory_order_relaxed);
    }
    node->newer = free_;
    free_ = node;
  }

  [[gnu::always_inline]] static Node* Find(const Bucket& bucket, Handle handle, uint64_t newest,
                                           uint32_t thread) noexcept {
    Node* node = bucket.oldest;
    if (node != bucket.newest) [[unlikely]]
      return Choose(bucket, handle, newest, thread);
    return node != nullptr && node->handle == handle && node->request.id <= newest ? node : nullptr;
  }

  static Node* Choose(const Bucket& bucket, Handle handle, uint64_t newest,
                      uint32_t thread) noexcept;
  static Request PinnedCopy(const Request& request) noexcept;
  [[gnu::cold]] bool MakeRoom(Handle handle) noexcept;
  void Grow();

  const bool concurrent_;
  SpinLock lock_;
  std::atomic<uint64_t> newest_ = 0;
  Node* free_ = nullptr;
  std::atomic<size_t> open_sends_ = 0;
  size_t open_receives_ = 0;
  ReceiveLink receives_;
  size_t bucket_mask_ = 0;
  std::vector<Bucket> buckets_;
  std::deque<Node> nodes_;
};

}  // namespace libprof::mpi
