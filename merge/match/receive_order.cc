#include "merge/match/receive_order.h"

#include <limits>
#include <utility>

namespace libprof {

void ReceiveOrder::Post(const Posting& posting) {
  if (!by_request_.empty() && by_request_.contains(posting.request)) return;
  if (first_recent_ == recent_.size() || recent_.back().request < posting.request) {
    // So that a receive that is always open does not make the list grow.
    if (2 * first_recent_ >= recent_.size()) {
      recent_.erase(recent_.begin(),
                    recent_.begin() + static_cast<ptrdiff_t>(std::exchange(first_recent_, 0)));
    }
    return recent_.push_back(posting);
  }
  IndexBelow(kBlocking);
  if (!by_request_.contains(posting.request)) Index(posting);
}

void ReceiveOrder::IndexBelow(uint64_t request) {
  while (first_recent_ < recent_.size() &&
         (recent_[first_recent_].request < request || request == kBlocking))
    Index(recent_[first_recent_++]);
}

void ReceiveOrder::Index(const Posting& posting) {
  by_request_[posting.request] =
      open_.emplace(std::pair(posting.channel, posting.request), Open{posting}).first;
  open_wildcards_ += posting.channel.IsWildcard() ? 1 : 0;
}

void ReceiveOrder::Reopen(uint64_t request, const Channel& channel, uint64_t bytes,
                          uint32_t track) {
  Post({request, channel, {0, track, kLongAgoNs, kLongAgoNs}, 0, bytes});
}

void ReceiveOrder::Complete(uint64_t request, MessageEnd& receive) {
  if (first_recent_ == recent_.size() || recent_[first_recent_].request != request)
    return Close(request, &receive);
  receive.other_call = recent_[first_recent_++].call;
  Admit({receive.other_call.begin_ns, request}, receive, receive.other_call.site != 0);
}

void ReceiveOrder::Cancel(uint64_t request) { Close(request, nullptr); }

void ReceiveOrder::AddBlocking(MessageEnd& receive, int64_t begin_ns) {
  receive.other_call.begin_ns = begin_ns;
  IndexBelow(kBlocking);
  Admit({begin_ns, kBlocking}, receive, /*numbered=*/true);
}

void ReceiveOrder::Close(uint64_t request, MessageEnd* receive) {
  IndexBelow(request == kBlocking ? request : request + 1);
  const auto known = by_request_.find(request);
  if (known == by_request_.end()) {  // Posted in a gap.
    if (receive != nullptr) {
      receive->other_call = {};
      Admit({kLongAgoNs, request}, *receive, /*numbered=*/false);
    }
    unlisted_ -= unlisted_ != 0 ? 1 : 0;
    return;
  }
  const Open open = std::move(known->second->second);
  open_.erase(known->second);
  by_request_.erase(request);
  open_wildcards_ -= open.posting.channel.IsWildcard() ? 1 : 0;
  if (receive != nullptr) {
    receive->other_call = open.posting.call;
    Admit({open.posting.call.begin_ns, request}, *receive, open.posting.call.site != 0);
  }
  for (const Channel& channel : open.blocked) Drain(channel);
}

// All that were posted before it must have been indexed.
void ReceiveOrder::Admit(const Posted& posted, MessageEnd& receive, bool numbered) {
  numbered = numbered && unlisted_ == 0;
  if (queues_.empty() && (open_.empty() || FindBlocker(receive.channel, posted) == open_.end())) {
    if (!numbered) receive.number.reset();
    return sink_(receive);
  }
  Queue& queue = queues_[receive.channel];
  queue.numbers.push_back(receive.number);
  queue.held.emplace(posted, Held{receive, numbered});
  Drain(receive.channel);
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
  IndexBelow(posted.second);
  for (int which = 0; which < (open_wildcards_ != 0 ? Channel::kPatterns : 1); ++which) {
    const Channel pattern = channel.Pattern(which);
    const auto first = open_.lower_bound({pattern, 0});
    if (first != open_.end() && first->first.first == pattern &&
        first->first.second < posted.second && first->second.posting.call.end_ns <= posted.first) {
      return first;
    }
  }
  return open_.end();
}

void ReceiveOrder::Emit(const Held& held, std::optional<uint64_t> number) {
  MessageEnd receive = held.receive;
  receive.number = held.numbered ? number : std::nullopt;
  sink_(receive);
}

void ReceiveOrder::Resume(uint64_t unlisted) {
  for (const auto& [channel, queue] : queues_) {
    for (const auto& [posted, held] : queue.held) Emit(held, std::nullopt);
  }
  recent_.clear();
  first_recent_ = 0;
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
  IndexBelow(kBlocking);
  std::map<uint64_t, MessageEnd> receives;
  for (const auto& [key, open] : open_) {
    const Posting& posting = open.posting;
    receives[key.second] = {.channel = posting.channel,
                            .call = {.track = posting.call.track},
                            .position = posting.position,
                            .bytes = posting.bytes};
  }
  for (auto& [request, receive] : receives) Close(request, &receive);
}

}  // namespace libprof
