#include "merge/write/arrow_finder.h"

#include "merge/base/pack.h"

namespace libprof {

LIBPROF_PACK(ArrowFinder::Found, events, arrows, unmatched, end_ns)

void ArrowFinder::OnEvent(uint32_t rank, const RunEvent& event) {
  // A call that was the very last thing to happen must still be wide enough to see.
  const bool unfinished = event.kind == Event::Kind::kUnfinished;
  found_.end_ns = std::max(found_.end_ns, event.end_ns + (unfinished ? event.end_ns / 50 : 0));
  if (selection_.Overlaps(event.begin_ns, event.end_ns)) ++found_.events[rank];
}

bool ArrowFinder::Shows(const MessageEnd& end) const {
  return end.time_ns && selection_.Overlaps(*end.time_ns, *end.time_ns) &&
         selection_.HasRank(run_.ranks[end.place.rank].process.rank);
}

void ArrowFinder::OnMessage(const MessageEnd& send, const MessageEnd& receive) {
  if (!Shows(send) || !Shows(receive) || ++found_.arrows > max_arrows_) return;
  const Arrow arrow{send.place, receive.place, *receive.time_ns - *send.time_ns};
  if (keeps_) return kept_.push_back(arrow);
  Set(arrow);
}

void ArrowFinder::Set(const Arrow& arrow) {
  const Flow flow{flows_.IdOf(arrow.from), arrow.flight_ns};
  flows_.Set(arrow.from, flow);
  flows_.Set(arrow.to, flow);
}

void ArrowFinder::Gather(Team& team) {
  libprof::Gather(
      team, [&] { return found_; },
      [&](const Found& theirs) {
        std::ranges::transform(found_.events, theirs.events, found_.events.begin(), std::plus());
        found_.arrows += theirs.arrows;
        found_.unmatched += theirs.unmatched;
        found_.end_ns = std::max(found_.end_ns, theirs.end_ns);
      });
  bool wanted = HasAll();
  Broadcast(team, wanted);
  if (!wanted) return;
  libprof::Gather(
      team, [&] { return std::move(kept_); },
      [&](const std::vector<Arrow>& arrows) {
        for (const Arrow& arrow : arrows) Set(arrow);
      });
}

}  // namespace libprof
