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
  std::shared_ptr<Communicator> pin;  // Set once the communicator is freed, and in every copy.

  bool IsReceive() const noexcept { return key.action == static_cast<uint16_t>(Action::kReceive); }
};

// Open requests by handle. A handle may stand for several at once: MPI libraries give all sends
// that finished at once the same one, and give a handle to another thread as soon as it is
// complete, before our wrapper has seen that.
//
// Threads: any, at once only if `concurrent`.
class RequestTable {
 public:
  explicit RequestTable(bool concurrent);

  // The id of the request posted last.
  uint64_t newest() const noexcept { return newest_.load(std::memory_order_relaxed); }

  // `describe` fills in the request, all but the id, which is returned. With no memory to keep the
  // request, its completion will go unrecorded.
  template <typename Describe>
  [[gnu::always_inline]] uint64_t Add(Handle handle, Describe describe) noexcept {
    Lock();
    const uint64_t id = newest() + 1;
    newest_.store(id, std::memory_order_relaxed);
    if (free_ != nullptr || Replenish(handle)) [[likely]] {
      Node* node = free_;
      free_ = node->newer;
      node->handle = handle;
      describe(node->request);
      node->request.id = id;
      Append(BucketOf(handle), node);
    }
    Unlock();
    return id;
  }

  // Ends the request that `thread` has just completed, in a call that began when the newest request
  // was `newest`, if `accept` returns true for it. That runs under the lock, and is not offered a
  // pinned request. False if the request is known and still open.
  template <typename Accept>
  [[gnu::always_inline]] bool TryEnd(Handle handle, uint64_t newest, uint32_t thread,
                                     Accept accept) noexcept {
    Lock();
    Bucket& bucket = BucketOf(handle);
    Node* node = Find(bucket, handle, newest, thread);
    const bool ended = node != nullptr && !node->request.pin && accept(node->request);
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

  // Copies as many open receives as `listed` has capacity for, and returns how many are open.
  size_t ListReceives(std::vector<Request>& listed) noexcept;

  // Keeps a communicator alive for its open requests. False if it has none.
  bool Pin(const std::shared_ptr<Communicator>& communicator) noexcept;

 private:
  // In its bucket's list, or by `newer` in the free list with an id of 0.
  struct Node {
    Request request;
    Handle handle;
    Node* older;
    Node* newer;
  };
  struct Bucket {
    Node* oldest = nullptr;
    Node* newest = nullptr;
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
  }

  static void Unlink(Bucket& bucket, Node* node) noexcept {
    (node->older != nullptr ? node->older->newer : bucket.oldest) = node->newer;
    (node->newer != nullptr ? node->newer->older : bucket.newest) = node->older;
  }

  void Release(Bucket& bucket, Node* node) noexcept {
    Unlink(bucket, node);
    node->request.id = 0;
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
  [[gnu::cold]] bool Replenish(Handle handle) noexcept;
  void Grow();

  const bool concurrent_;
  SpinLock lock_;
  std::atomic<uint64_t> newest_ = 0;
  Node* free_ = nullptr;
  size_t bucket_mask_ = 0;
  std::vector<Bucket> buckets_;
  std::deque<Node> nodes_;
};

}  // namespace libprof::mpi
