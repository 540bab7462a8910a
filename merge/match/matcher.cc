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

// With what its ids stand for, since each member has its own Catalog.
struct TravellingSend {
  MessageEnd end;
  uint64_t key = 0;
  uint32_t size = 0;
  std::array<char, 44> function{};
};

}  // namespace

Matcher::Matcher(const Run& run, MessageObserver& observer)
    : run_(run), observer_(observer), distrusted_(run.ranks.size()) {}

void Matcher::Share(Courier& courier, Catalog& catalog) {
  const auto route = courier.AddRoute<TravellingSend>([this, &catalog](TravellingSend send) {
    MessageEnd& end = send.end;
    end.call.site = catalog.InternSite({catalog.InternFunction(send.function.data())});
    if (end.channel.communicator != 0)
      end.channel.communicator =
          catalog.InternCommunicator(Catalog::Communicator{send.key, send.size});
    Add(Side::kSend, end);
  });
  send_away_ = [route, &courier, &catalog](uint32_t peer, const MessageEnd& end) {
    if (courier.Owns(peer)) return false;
    const Catalog::Communicator& communicator = catalog.communicator(end.channel.communicator);
    TravellingSend send{end, communicator.key, communicator.size};
    catalog.FunctionAt(end.call.site).copy(send.function.data(), send.function.size() - 1);
    route(courier.OwnerOf(peer), send);
    return true;
  };
}

void Matcher::Add(Side side, const MessageEnd& end) {
  const bool sends = side == Side::kSend;
  const std::optional<uint32_t> peer = run_.Find(sends ? end.channel.to : end.channel.from);
  if (end.channel.IsWildcard()) unresolved_.insert(end.channel);
  if (!peer || distrusted_[end.place.rank] || (!sends && IsShifted(end.channel))) {
    return observer_.OnUnmatched(side, end);
  }
  if (sends && send_away_ && send_away_(*peer, end)) return;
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
