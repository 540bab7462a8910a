#include "merge/match/receive_order.h"

#include <algorithm>
#include <limits>

#include "proto/events.h"

namespace libprof {
namespace {

constexpr int64_t kLongAgo = std::numeric_limits<int64_t>::min();

bool IsWildcard(const Channel& channel) {
  return channel.from == kAnyPeer || channel.tag == kAnyTag;
}

}  // namespace

void ReceiveOrder::Post(uint64_t request, const MessageEnd& posting, int64_t begin_ns,
                        int64_t end_ns) {
  if (by_request_.contains(request)) return;
  const Open open{posting, begin_ns, end_ns, /*numbered=*/begin_ns != kLongAgo, {}};
  by_request_[request] = open_.emplace(std::pair(posting.channel, request), open).first;
  open_wildcards_ += IsWildcard(posting.channel) ? 1 : 0;
}

void ReceiveOrder::Reopen(uint64_t request, const MessageEnd& posting) {
  Post(request, posting, kLongAgo, kLongAgo);
}

void ReceiveOrder::Complete(uint64_t request, const MessageEnd& receive) {
  Close(request, &receive);
}

void ReceiveOrder::Cancel(uint64_t request) { Close(request, nullptr); }

void ReceiveOrder::AddBlocking(const MessageEnd& receive, int64_t begin_ns) {
  Admit({receive, begin_ns, std::numeric_limits<uint64_t>::max(), /*numbered=*/true});
}

void ReceiveOrder::Close(uint64_t request, const MessageEnd* receive) {
  const auto known = by_request_.find(request);
  if (known == by_request_.end()) {  // Posted in a gap.
    if (receive != nullptr) Admit({*receive, kLongAgo, request, /*numbered=*/false});
    unlisted_ -= unlisted_ != 0 ? 1 : 0;
    return;
  }
  Open open = std::move(known->second->second);
  open_.erase(known->second);
  by_request_.erase(known);
  open_wildcards_ -= IsWildcard(open.posting.channel) ? 1 : 0;

  if (receive != nullptr) Admit({*receive, open.begin_ns, request, open.numbered});
  std::ranges::stable_sort(
      open.behind, {}, [](const Held& held) { return std::pair(held.posted_ns, held.request); });
  for (const Held& held : open.behind) Advance(held);
}

void ReceiveOrder::Admit(Held held) {
  held.numbered = held.numbered && unlisted_ == 0;
  if (numbers_.empty() && FindBlocker(held) == nullptr) {
    if (!held.numbered) held.receive.number.reset();
    return sink_(held.receive);
  }
  numbers_[held.receive.channel].push_back(held.receive.number);
  Advance(held);
}

void ReceiveOrder::Advance(const Held& held) {
  if (Open* blocker = FindBlocker(held)) return blocker->behind.push_back(held);
  MessageEnd receive = held.receive;
  const auto numbers = numbers_.find(receive.channel);
  receive.number = held.numbered ? numbers->second.front() : std::nullopt;
  numbers->second.pop_front();
  if (numbers->second.empty()) numbers_.erase(numbers);
  sink_(receive);
}

ReceiveOrder::Open* ReceiveOrder::FindBlocker(const Held& held) {
  const int patterns = open_wildcards_ != 0 ? 4 : 1;
  for (int pattern = 0; pattern < patterns; ++pattern) {
    Channel channel = held.receive.channel;
    if ((pattern & 1) != 0) channel.from = kAnyPeer;
    if ((pattern & 2) != 0) channel.tag = kAnyTag;
    const auto first = open_.lower_bound({channel, 0});
    if (first != open_.end() && first->first.first == channel &&
        first->first.second < held.request && first->second.end_ns <= held.posted_ns) {
      return &first->second;
    }
  }
  return nullptr;
}

void ReceiveOrder::Resume(uint64_t unlisted) {
  for (auto& [key, open] : open_) {
    for (Held& held : open.behind) {
      held.receive.number.reset();
      sink_(held.receive);
    }
  }
  open_.clear();
  by_request_.clear();
  numbers_.clear();
  open_wildcards_ = 0;
  unlisted_ = unlisted;
}

void ReceiveOrder::Finish() {
  std::map<uint64_t, MessageEnd> postings;
  for (auto& [key, open] : open_) {
    postings[key.second] = open.posting;
    // Whether this one took a message, and a number, is not known.
    for (Held& held : open.behind) held.numbered = false;
  }
  for (const auto& [request, posting] : postings) Close(request, &posting);
}

}  // namespace libprof
