#include "merge/match/matcher.h"

namespace libprof {

Matcher::Matcher(const Run& run, MessageObserver& observer)
    : run_(run), observer_(observer), distrusted_(run.ranks.size()) {}

void Matcher::Add(Side side, const MessageEnd& end) {
  const bool sends = side == Side::kSend;
  const std::optional<uint32_t> peer = run_.Find(sends ? end.channel.to : end.channel.from);
  if (end.channel.IsWildcard()) unresolved_.insert(end.channel);
  if (!peer || distrusted_[end.place.rank] || (!sends && IsShifted(end.channel))) {
    return observer_.OnUnmatched(side, end);
  }
  const bool by_number = run_.ranks[end.place.rank].has_gaps || run_.ranks[*peer].has_gaps;
  if (by_number && !end.number) return observer_.OnUnmatched(side, end);

  const Side other = sends ? Side::kReceive : Side::kSend;
  const uint64_t number = by_number ? *end.number : 0;
  const auto partner = waiting_.lower_bound({end.channel, other, number});
  if (partner != waiting_.end() &&
      partner->first == Key{end.channel, other, by_number ? number : std::get<2>(partner->first)}) {
    observer_.OnMessage(sends ? end : partner->second, sends ? partner->second : end);
    waiting_.erase(partner);
  } else if (!waiting_.emplace(Key{end.channel, side, by_number ? number : arrivals_++}, end)
                  .second) {
    observer_.OnUnmatched(side, end);
  }
}

bool Matcher::IsShifted(const Channel& channel) const {
  for (int which = 0; which < Channel::kPatterns && !unresolved_.empty(); ++which) {
    if (unresolved_.contains(channel.Pattern(which))) return true;
  }
  return false;
}

void Matcher::Finish() {
  for (const auto& [key, end] : waiting_) observer_.OnUnmatched(std::get<Side>(key), end);
  waiting_.clear();
}

}  // namespace libprof
