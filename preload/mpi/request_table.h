#pragma once

#include <atomic>
#include <deque>
#include <utility>
#include <vector>

#include "collector/shape_table.h"
#include "preload/mpi/communicator.h"

namespace libprof::mpi {

// An operation that was posted and has not been seen to complete.
// Its shape is of the chunk that holds its posting.
struct Request : ShapeTable::Entry {
  Communicator* communicator;  // May be null.
  uint64_t weight;             // Of its tag.
  uint64_t id;
  uint64_t posted_ticks;  // When the call that posted it returned.
  uint32_t thread;
  uint64_t cancelled_id;  // Equal to `id` once the program has asked to cancel it.

  bool IsReceive() const noexcept { return key.action() == Action::kReceive; }
  bool IsCancelled() const noexcept { return cancelled_id == id; }
};

// Open requests by handle. One handle may stand for several requests at once, for two reasons. MPI
// libraries give the same handle to all sends that completed immediately. They also give a handle
// to another thread as soon as its request is complete, before our wrapper has seen the completion.
//
// No operation gets slower with the number of requests that are or have been open. A Request keeps
// its address until it is removed.
//
// Threads: one at a time.
class RequestTable {
 public:
  // A program may harmlessly never wait for sends that completed immediately. This limit keeps such
  // requests from filling the table.
  static constexpr uint32_t kMaxSharingOneHandle = 1 << 13;

  RequestTable();
  RequestTable(const RequestTable&) = delete;
  RequestTable& operator=(const RequestTable&) = delete;

  size_t open_receives() const noexcept { return open_receives_; }
  // Those that are not receives. Any thread may ask.
  size_t open_sends() const noexcept { return open_sends_.load(std::memory_order_relaxed); }
  size_t capacity() const noexcept { return capacity_; }

  // Returns a request for the caller to fill in. It returns null without memory, or if too many
  // requests share the handle. The caller must then record the request's end at once.
  [[gnu::always_inline]] Request* Add(Handle handle, bool is_receive) noexcept {
    if (!HasRoomFor(handle) && !MakeRoom(handle)) [[unlikely]]
      return nullptr;
    return &AddInRoom(handle, is_receive);
  }

  [[gnu::always_inline]] bool HasRoomFor(Handle handle) noexcept {
    const Node* oldest = BucketOf(handle);
    return free_ != nullptr && (oldest == nullptr || oldest->size < kMaxSharingOneHandle);
  }
  [[gnu::always_inline]] Request& AddInRoom(Handle handle, bool is_receive) noexcept {
    Node*& bucket = BucketOf(handle);
    Node* node = free_;
    free_ = node->newer;
    node->handle = handle;
    Enter(bucket, node, is_receive);
    return *node;
  }

  // The request that `thread` meant by the handle, in a call that began at `begin_ticks`, or null.
  [[gnu::always_inline]] Request* Find(Handle handle, uint64_t begin_ticks,
                                       uint32_t thread) noexcept {
    Node* bucket = BucketOf(handle);
    if (bucket == nullptr) return nullptr;
    return Choose(bucket, handle, begin_ticks, thread);
  }

  // A faster Find, for a table that no other thread can be using. It looks only at the ends of the
  // bucket, and returns null if that does not settle which request is meant.
  [[gnu::always_inline]] Request* FindOwn(Handle handle) noexcept {
    Node* node = BucketOf(handle);
    if (node == nullptr || node->handle != handle) [[unlikely]]
      return nullptr;
    const Node* newest = node->older;
    return node == newest ||
                   (newest->handle == handle && !node->IsReceive() && !newest->IsReceive())
               ? node
               : nullptr;
  }

  [[gnu::always_inline]] void Remove(Request& request) noexcept {
    auto* node = static_cast<Node*>(&request);
    Leave(node);
    node->newer = free_;
    free_ = node;
  }

  // Files it under another handle.
  void Move(Request& request, Handle to) noexcept;

  // Takes over all requests of the others, which must outlive this and stay empty. If it throws
  // std::bad_alloc, nothing has changed.
  void Absorb(const std::vector<RequestTable*>& others);

  // Oldest first, until `visit` returns false.
  template <typename Visit>
  void ForReceives(Visit visit) const {
    for (const Link* link = receives_.next; link != &receives_; link = link->next) {
      if (!visit(static_cast<const Request&>(*static_cast<const Node*>(link)))) return;
    }
  }

  // Its cost follows capacity().
  template <typename Visit>
  void ForAll(Visit visit) const {
    for (Node* oldest : buckets_) {
      Node* node = oldest;
      for (size_t left = oldest != nullptr ? oldest->size : 0; left != 0; --left)
        visit(static_cast<Request&>(*std::exchange(node, node->newer)));
    }
  }

 private:
  // The open receives, in a ring.
  struct Link {
    Link* previous = this;
    Link* next = this;
  };
  // In its bucket's ring, or by `newer` in the free list.
  struct Node : Request, Link {
    Handle handle;
    Node* older;
    Node* newer;
    uint64_t size;  // Of its bucket, if it is the oldest there.
  };

  // Its oldest node.
  [[gnu::always_inline]] Node*& BucketOf(Handle handle) noexcept {
    return buckets_[static_cast<uint32_t>(handle) * 0x9e3779b1U >> bucket_shift_];
  }

  [[gnu::always_inline]] static void Append(Node*& oldest, Node* node) noexcept {
    if (oldest == nullptr) {
      oldest = node->older = node->newer = node;
      node->size = 1;
      return;
    }
    node->older = oldest->older;
    node->newer = oldest;
    oldest->older = node->older->newer = node;
    ++oldest->size;
  }

  [[gnu::always_inline]] void Unlink(Node* node) noexcept {
    Node*& oldest = BucketOf(node->handle);
    if (node->newer == node) {
      oldest = nullptr;
      return;
    }
    const uint64_t size = oldest->size - 1;
    node->older->newer = node->newer;
    node->newer->older = node->older;
    if (oldest == node) oldest = node->newer;
    oldest->size = size;
  }

  [[gnu::always_inline]] void Enter(Node*& bucket, Node* node, bool is_receive) noexcept {
    Append(bucket, node);
    if (!is_receive) return open_sends_.store(open_sends() + 1, std::memory_order_relaxed);
    ++open_receives_;
    node->next = &receives_;
    node->previous = receives_.previous;
    receives_.previous = node->previous->next = node;
  }

  [[gnu::always_inline]] void Leave(Node* node) noexcept {
    Unlink(node);
    if (!node->IsReceive()) return open_sends_.store(open_sends() - 1, std::memory_order_relaxed);
    --open_receives_;
    node->previous->next = node->next;
    node->next->previous = node->previous;
  }

  static Node* Choose(Node* oldest, Handle handle, uint64_t begin_ticks, uint32_t thread) noexcept;
  [[gnu::cold]] bool MakeRoom(Handle handle) noexcept;
  void Rehash(size_t capacity);
  void Grow();

  Node* free_ = nullptr;
  std::atomic<size_t> open_sends_ = 0;
  size_t open_receives_ = 0;
  Link receives_;
  int bucket_shift_ = 0;
  std::vector<Node*> buckets_;
  size_t capacity_ = 0;  // Its own nodes, and those that it has taken over.
  std::deque<Node> nodes_;
};

}  // namespace libprof::mpi
