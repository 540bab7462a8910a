#include "merge/match/matcher.h"

namespace libprof {

namespace {

// Its partner was dropped, most likely, and all such ends would wait for theirs to the end.
bool IsDeepInGap(const RankTrace& peer, const MessageEnd& end) {
  if (!peer.dropped || !end.time_ns) return false;
  const int64_t begin_ns = peer.scale.Time(peer.dropped->begin_ticks);
  const int64_t end_ns = peer.scale.Time(peer.dropped->end_ticks);
  const int64_t margin_ns = std::min<int64_t>((end_ns - begin_ns) / 50, 1'000'000'000);
  return *end.time_ns > begin_ns + margin_ns && *end.time_ns < end_ns - margin_ns;
}

}  // namespace

Matcher::Matcher(const Run& run, MessageObserver& observer)
    : run_(run), observer_(observer), distrusted_(run.ranks.size()) {}

void Matcher::Add(Side side, const MessageEnd& end) {
  const bool sends = side == Side::kSend;
  const std::optional<uint32_t> peer = run_.Find(sends ? end.channel.to : end.channel.from);
  if (end.channel.IsWildcard()) unresolved_.insert(end.channel);
  if (!peer || distrusted_[end.place.rank] || (!sends && IsShifted(end.channel))) {
    return observer_.OnUnmatched(side, end);
  }
  const auto pair = [&](const MessageEnd& other) {
    observer_.OnMessage(sends ? end : other, sends ? other : end);
  };
  if (!run_.ranks[end.place.rank].has_gaps && !run_.ranks[*peer].has_gaps) {
    if (const MessageEnd* partner = counted_.TakeOrAdd(side, end)) pair(*partner);
    return;
  }
  if (!end.number || IsDeepInGap(run_.ranks[*peer], end)) return observer_.OnUnmatched(side, end);
  const auto partner =
      numbered_.find({end.channel, sends ? Side::kReceive : Side::kSend, *end.number});
  if (partner != numbered_.end()) {
    pair(partner->second);
    numbered_.erase(partner);
  } else if (!numbered_.emplace(Key{end.channel, side, *end.number}, end).second) {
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
  counted_.Drain([&](Side side, const MessageEnd& end) { observer_.OnUnmatched(side, end); });
  for (const auto& [key, end] : numbered_) observer_.OnUnmatched(std::get<Side>(key), end);
  numbered_.clear();
}

}  // namespace libprof
