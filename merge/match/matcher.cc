#include "merge/match/matcher.h"

namespace libprof {
namespace {

// Its partner was dropped, most likely, and all such ends would wait for theirs to the end.
bool IsDeepInGap(const RankTrace& peer, const MessageEnd& end) {
  if (!peer.dropped || !end.HasTime()) return false;
  const int64_t begin_ns = peer.scale.Time(peer.dropped->begin_ticks);
  const int64_t end_ns = peer.scale.Time(peer.dropped->end_ticks);
  const int64_t margin_ns = std::min<int64_t>((end_ns - begin_ns) / 50, 1'000'000'000);
  return end.time_ns > begin_ns + margin_ns && end.time_ns < end_ns - margin_ns;
}

}  // namespace

void Matcher::AddReceive(const MessageEnd& receive) {
  if (receive.channel.IsWildcard()) unresolved_.insert(receive.channel);
  if (peers_.Find(receive.channel.from) == nullptr ||
      (!unresolved_.empty() && IsShifted(receive.channel)))
    return AddUnmatched(Side::kReceive, receive);
  Add(Side::kReceive, receive);
}

void Matcher::AddUnmatched(Side side, const MessageEnd& end) const {
  for (ShardObserver* observer : observers_) observer->OnUnmatched(side, end);
}

void Matcher::Pair(Side side, const MessageEnd& end, const MessageEnd& other) const {
  const bool sends = side == Side::kSend;
  for (ShardObserver* observer : observers_)
    observer->OnMessage(sends ? end : other, sends ? other : end);
}

void Matcher::Add(Side side, const MessageEnd& end) {
  if (peers_.HasAnyGaps() &&
      (peers_.Find(end.channel.from)->has_gaps || peers_.Find(end.channel.to)->has_gaps))
    return AddByNumber(side, end);
  if (const MessageEnd* partner = counted_.TakeOrAdd(side, end)) Pair(side, end, *partner);
}

void Matcher::AddByNumber(Side side, const MessageEnd& end) {
  const uint32_t peer = peers_.Find(side == Side::kSend ? end.channel.to : end.channel.from)->index;
  if (!end.number || IsDeepInGap(run_.ranks[peer], end)) return AddUnmatched(side, end);
  numbered_.Add(side, end, *end.number);
}

bool Matcher::IsShifted(const Channel& channel) const {
  for (int which = 0; which < Channel::kPatterns; ++which) {
    if (unresolved_.contains(channel.Pattern(which))) return true;
  }
  return false;
}

void Matcher::Finish() {
  counted_.Drain([&](Side side, const MessageEnd& end) { AddUnmatched(side, end); });
  numbered_.Finish();
}

}  // namespace libprof
