#pragma once

#include <tsl/robin_map.h>

#include <utility>
#include <vector>

#include "merge/model/edges.h"

namespace libprof {

// The ends that wait on each channel, in the order that they came. Those of one channel are all of
// one side. Once it has grown, it allocates nothing.
class EndQueues {
 public:
  // The first end of the other side, which is removed and stays valid until the next call. If there
  // is none it is null, and `end` is added.
  const MessageEnd* TakeOrAdd(Side side, const MessageEnd& end) {
    auto entry = queues_.find(end.channel);
    if (entry == queues_.end()) entry = AddQueue(end.channel);
    Queue& queue = entry.value();
    if (queue.first == kNone || queue.side == side) {
      const uint32_t node = NewNode(end);
      (queue.first == kNone ? queue.first : nodes_[queue.last].next) = node;
      queue.last = node;
      queue.side = side;
      return nullptr;
    }
    const uint32_t node = queue.first;
    queue.first = nodes_[node].next;
    nodes_[node].next = std::exchange(free_, node);
    return &nodes_[node].end;
  }

  template <typename Visit>
  void Drain(Visit visit) {
    for (const auto& [channel, queue] : queues_) {
      for (uint32_t node = queue.first; node != kNone; node = nodes_[node].next) {
        visit(queue.side, nodes_[node].end);
      }
    }
    *this = {};
  }

 private:
  static constexpr uint32_t kNone = ~uint32_t{0};
  static constexpr size_t kSpareQueues = 2048;

  struct Node {
    MessageEnd end;
    uint32_t next = kNone;
  };
  struct Queue {
    Side side = Side::kSend;
    uint32_t first = kNone;
    uint32_t last = kNone;
  };

  using Queues = tsl::robin_map<Channel, Queue, Channel::Hash>;

  // An empty queue stays, since most channels are used again, until there are many such.
  [[gnu::noinline]] Queues::iterator AddQueue(const Channel& channel) {
    if (queues_.size() >= most_queues_) {
      Queues used;
      for (const auto& entry : queues_) {
        if (entry.second.first != kNone) used.insert(entry);
      }
      queues_ = std::move(used);
      most_queues_ = 2 * queues_.size() + kSpareQueues;
    }
    return queues_.try_emplace(channel).first;
  }

  uint32_t NewNode(const MessageEnd& end) {
    if (free_ == kNone) {
      nodes_.push_back({end});
      return static_cast<uint32_t>(nodes_.size() - 1);
    }
    const uint32_t node = std::exchange(free_, nodes_[free_].next);
    nodes_[node].end = end;
    nodes_[node].next = kNone;
    return node;
  }

  Queues queues_;
  size_t most_queues_ = kSpareQueues;
  std::vector<Node> nodes_;
  uint32_t free_ = kNone;
};

}  // namespace libprof
