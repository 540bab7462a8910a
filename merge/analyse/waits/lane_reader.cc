#include "merge/analyse/waits/lane_reader.h"

namespace libprof {
namespace {

constexpr int64_t kPollRoundNs = 200'000;
constexpr int64_t kMaxPollRounds = 1024;

}  // namespace

LaneReader::LaneReader(const Run& run, const Dependencies& found, uint32_t lane,
                       ReadContext& context, const ThreadTrace* part)
    : rank_(run.ranks[found.lanes[lane].rank]), work_(found.work, lane) {
  if (const std::optional<uint32_t> thread = found.lanes[lane].thread) {
    calls_.emplace(rank_, part != nullptr ? *part : rank_.threads[*thread], context,
                   EventDecoder::Detail::kCalls);
  }
}

bool LaneReader::Next(Stint& stint) {
  if (!calls_) {
    const NamedSpan* work = work_.Peek();
    if (work == nullptr) return false;
    stint = {work->begin_ns, work->end_ns, work->id, Stint::Kind::kWork};
    work_.Pop();
    return true;
  }
  stint.after_gap = false;
  while (polls_done_ == polls_) {
    if (!calls_->Next()) return false;
    const RunEvent& event = calls_->event();
    stint.after_gap = stint.after_gap || calls_->resumption();
    if (event.kind == Event::Kind::kPolls) {
      poll_rounds_ =
          std::clamp<int64_t>((event.end_ns - event.begin_ns) / kPollRoundNs, 1, kMaxPollRounds);
      polls_ = poll_rounds_ * event.polls.size();
      polls_done_ = 0;
    } else if (event.kind != Event::Kind::kContinued) {
      const Shape& shape = event.steps.front().shape;
      stint = {event.begin_ns, event.end_ns, shape.site,
               shape.action == Action::kStartup ? Stint::Kind::kStartup : Stint::Kind::kCall,
               stint.after_gap};
      return true;
    }
  }
  NextPolls(stint);
  return true;
}

// Each round has the work between the polls first, and then each site's share of them.
void LaneReader::NextPolls(Stint& stint) {
  const RunEvent& event = calls_->event();
  const auto share = [&](const PollCount& polls) {
    return rank_.scale.Length(polls.ticks / poll_rounds_);
  };
  const uint64_t site = polls_done_ % event.polls.size();
  if (site == 0) {
    const auto rounds_left =
        static_cast<int64_t>(poll_rounds_ - 1 - polls_done_ / event.polls.size());
    poll_end_ns_ = event.end_ns - (event.end_ns - event.begin_ns) /
                                      static_cast<int64_t>(poll_rounds_) * rounds_left;
    for (const PollCount& polls : event.polls) poll_end_ns_ -= share(polls);
  }
  stint.begin_ns = poll_end_ns_;
  stint.end_ns = poll_end_ns_ += share(event.polls[site]);
  stint.symbol = static_cast<uint32_t>(event.polls[site].shape);
  stint.kind = Stint::Kind::kPolls;
  ++polls_done_;
}

}  // namespace libprof
