#include "merge/match/numbered_ends.h"

#include <algorithm>

namespace libprof {

void NumberedEnds::Add(Side side, const MessageEnd& end, uint64_t number) {
  const bool is_checksum = (number & kIsChecksum) != 0;
  Key key{end.channel, NumberAfter(number, end.channel.tag)};
  if (is_checksum) key.counter.tag = CounterOf(end.channel.tag);
  const auto [entry, added] = waiting_.try_emplace(key, Waiting{side, end});
  if (added) return;
  if (entry->second.side == side) return unpaired_(side, end);
  sends_ = {side == Side::kSend ? end : entry->second.end};
  receives_ = {side == Side::kSend ? entry->second.end : end};
  waiting_.erase(key);
  if (sends_[0].channel == receives_[0].channel) {
    // That makes the numbers before them equal too, so what came earlier has had its turn.
    return paired_(sends_[0], receives_[0]);
  }
  TakeEarlier(Side::kSend, key, sends_);
  TakeEarlier(Side::kReceive, key, receives_);
  PairByTag(sends_, receives_);
}

void NumberedEnds::TakeEarlier(Side side, Key key, std::vector<MessageEnd>& ends) {
  for (;;) {
    key.number_after = ends.back().number.value_or(0);
    const auto earlier = waiting_.find(key);
    if (earlier == waiting_.end() || earlier->second.side != side) return;
    ends.push_back(earlier->second.end);
    waiting_.erase(key);
  }
}

void NumberedEnds::PairByTag(std::vector<MessageEnd>& sends,
                             std::vector<MessageEnd>& receives) const {
  const auto tag_of = [](const MessageEnd& end) { return end.channel.tag; };
  std::ranges::stable_sort(sends, {}, tag_of);
  std::ranges::stable_sort(receives, {}, tag_of);
  auto receive = receives.begin();
  for (const MessageEnd& send : sends) {
    while (receive != receives.end() && tag_of(*receive) < tag_of(send))
      unpaired_(Side::kReceive, *receive++);
    if (receive != receives.end() && tag_of(*receive) == tag_of(send)) {
      paired_(send, *receive++);
    } else {
      unpaired_(Side::kSend, send);
    }
  }
  while (receive != receives.end()) unpaired_(Side::kReceive, *receive++);
}

void NumberedEnds::Finish() {
  for (const auto& [key, waiting] : waiting_) unpaired_(waiting.side, waiting.end);
  waiting_.clear();
}

}  // namespace libprof
