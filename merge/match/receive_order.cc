#include "merge/match/receive_order.h"

#include <limits>
#include <utility>

namespace libprof {
namespace {

constexpr int64_t kLongAgo = std::numeric_limits<int64_t>::min();

}  // namespace

void ReceiveOrder::Post(uint64_t request, const MessageEnd& posting, int64_t begin_ns,
                        int64_t end_ns) {
  if (by_request_.contains(request)) return;
  const Open open{posting, begin_ns, end_ns, /*numbered=*/begin_ns != kLongAgo, {}};
  by_request_[request] = open_.emplace(std::pair(posting.channel, request), open).first;
  open_wildcards_ += posting.channel.IsWildcard() ? 1 : 0;
}

void ReceiveOrder::Reopen(uint64_t request, const MessageEnd& posting) {
  Post(request, posting, kLongAgo, kLongAgo);
}

void ReceiveOrder::Complete(uint64_t request, const MessageEnd& receive) {
  Close(request, &receive);
}

void ReceiveOrder::Cancel(uint64_t request) { Close(request, nullptr); }

void ReceiveOrder::AddBlocking(const MessageEnd& receive, int64_t begin_ns) {
  Admit({begin_ns, std::numeric_limits<uint64_t>::max()}, {receive, /*numbered=*/true});
}

void ReceiveOrder::Close(uint64_t request, const MessageEnd* receive) {
  const auto known = by_request_.find(request);
  if (known == by_request_.end()) {  // Posted in a gap.
    if (receive != nullptr) Admit({kLongAgo, request}, {*receive, /*numbered=*/false});
    unlisted_ -= unlisted_ != 0 ? 1 : 0;
    return;
  }
  Open open = std::move(known->second->second);
  open_.erase(known->second);
  by_request_.erase(known);
  open_wildcards_ -= open.posting.channel.IsWildcard() ? 1 : 0;

  if (receive != nullptr) {
    Held held{*receive, open.numbered};
    if (open.begin_ns != kLongAgo) held.receive.posted_ns = open.begin_ns;
    held.receive.posted_thread = open.posting.place.thread;
    Admit({open.begin_ns, request}, held);
  }
  for (const Channel& channel : open.blocked) Drain(channel);
}

void ReceiveOrder::Admit(const Posted& posted, Held held) {
  held.numbered = held.numbered && unlisted_ == 0;
  const Channel channel = held.receive.channel;
  if (queues_.empty() && FindBlocker(channel, posted) == open_.end()) {
    return Emit(held, held.receive.number);
  }
  Queue& queue = queues_[channel];
  queue.numbers.push_back(held.receive.number);
  queue.held.emplace(posted, held);
  Drain(channel);
}

// Whatever holds up a channel's first receive holds up the rest.
void ReceiveOrder::Drain(const Channel& channel) {
  const auto found = queues_.find(channel);
  if (found == queues_.end()) return;
  for (Queue& queue = found->second; !queue.held.empty(); queue.held.erase(queue.held.begin())) {
    const auto& [posted, held] = *queue.held.begin();
    if (const auto blocker = FindBlocker(channel, posted); blocker != open_.end()) {
      const uint64_t request = blocker->first.second;
      if (std::exchange(queue.blocker, request) != request)
        blocker->second.blocked.push_back(channel);
      return;
    }
    Emit(held, queue.numbers.front());
    queue.numbers.pop_front();
  }
  queues_.erase(found);
}

ReceiveOrder::OpenByChannel::iterator ReceiveOrder::FindBlocker(const Channel& channel,
                                                                const Posted& posted) {
  for (int which = 0; which < (open_wildcards_ != 0 ? Channel::kPatterns : 1); ++which) {
    const Channel pattern = channel.Pattern(which);
    const auto first = open_.lower_bound({pattern, 0});
    if (first != open_.end() && first->first.first == pattern &&
        first->first.second < posted.second && first->second.end_ns <= posted.first) {
      return first;
    }
  }
  return open_.end();
}

void ReceiveOrder::Emit(const Held& held, std::optional<uint32_t> number) {
  MessageEnd receive = held.receive;
  receive.number = held.numbered ? number : std::nullopt;
  sink_(receive);
}

void ReceiveOrder::Resume(uint64_t unlisted) {
  for (const auto& [channel, queue] : queues_) {
    for (const auto& [posted, held] : queue.held) Emit(held, std::nullopt);
  }
  open_.clear();
  by_request_.clear();
  queues_.clear();
  open_wildcards_ = 0;
  unlisted_ = unlisted;
}

void ReceiveOrder::Finish() {
  // Whether an open receive took a message, and a number, is not known.
  for (auto& [channel, queue] : queues_) {
    for (auto& [posted, held] : queue.held) held.numbered = false;
  }
  std::map<uint64_t, MessageEnd> postings;
  for (const auto& [key, open] : open_) postings[key.second] = open.posting;
  for (const auto& [request, posting] : postings) Close(request, &posting);
}

}  // namespace libprof
