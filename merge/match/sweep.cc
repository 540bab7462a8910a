#include "merge/match/sweep.h"

#include <memory>
#include <queue>

#include "merge/match/matcher.h"
#include "merge/match/receive_order.h"

namespace libprof {
namespace {

// Earliest first: a time, and whose turn it is then.
using Turn = std::pair<int64_t, uint32_t>;
using Turns = std::priority_queue<Turn, std::vector<Turn>, std::greater<>>;

bool IsPeer(int32_t peer) { return peer != kNullPeer && peer != kNoPeer; }

// Merges one rank's threads. An event takes two turns: it sends and posts when it begins, and
// receives when it ends.
class RankSweep {
 public:
  RankSweep(const Run& run, uint32_t index, ReadContext& context, Matcher& matcher,
            RunObserver& observer)
      : rank_(run.ranks[index]),
        index_(index),
        context_(context),
        matcher_(matcher),
        observer_(observer),
        receives_([&matcher](const MessageEnd& end) { matcher.Add(Side::kReceive, end); }),
        threads_(rank_.threads.size()) {
    for (uint32_t thread = 0; thread < threads_.size(); ++thread) {
      turns_.emplace(rank_.scale.Time(rank_.threads[thread].chunks.front().begin_ticks), thread);
    }
  }

  // The time that it has reached, or nothing once it is done.
  std::optional<int64_t> Advance(size_t turns) {
    while (!turns_.empty()) {
      if (turns == 0) return turns_.top().first;
      const uint32_t thread = turns_.top().second;
      turns_.pop();
      std::optional<int64_t> next;
      do {
        next = TakeTurn(thread);
      } while (--turns != 0 && next && (turns_.empty() || *next <= turns_.top().first));
      if (next) turns_.emplace(*next, thread);
    }
    receives_.Finish();
    return std::nullopt;
  }

 private:
  struct Thread {
    std::unique_ptr<ThreadReader> reader;  // Only between its first event and its last.
    bool begun = false;
  };

  std::optional<int64_t> TakeTurn(uint32_t index) {
    Thread& thread = threads_[index];
    if (!thread.reader) {
      thread.reader = std::make_unique<ThreadReader>(rank_, rank_.threads[index], context_);
      thread.reader->SetThread(index);
    } else if (!thread.begun) {
      Begin(index, *thread.reader);
      thread.begun = true;
      return thread.reader->event().end_ns;
    } else {
      End(index, thread.reader->event());
      thread.begun = false;
    }
    if (thread.reader->Next()) return thread.reader->event().begin_ns;
    thread.reader.reset();
    return std::nullopt;
  }

  MessageEnd EndOf(Side side, const Shape& shape, const StepPlace& place) const {
    const auto self = static_cast<int32_t>(rank_.process.rank);
    return {.channel = {.communicator = shape.communicator,
                        .from = side == Side::kSend ? self : shape.peer,
                        .to = side == Side::kSend ? shape.peer : self,
                        .tag = shape.tag},
            .place = place,
            .bytes = shape.bytes != kNoBytes ? shape.bytes : 0};
  }

  void Resume(const ThreadReader::Resumption& resumption) {
    if (resumption.unforeseen) matcher_.Distrust(index_);
    receives_.Resume(resumption.unlisted_receives);
    for (const OpenRequest& open : resumption.open_receives) {
      if (!IsPeer(open.shape.peer)) continue;
      receives_.Reopen(open.request, EndOf(Side::kReceive, open.shape, {.rank = index_}));
    }
  }

  void Begin(uint32_t thread, const ThreadReader& reader) {
    if (reader.resumption()) Resume(*reader.resumption());
    const RunEvent& event = reader.event();
    observer_.OnEvent(index_, event);
    StepPlace place{index_, thread, event.first_step};
    for (const Step& step : event.steps) {
      if (SideOf(step) == Side::kSend) {
        MessageEnd send = EndOf(Side::kSend, step.shape, place);
        send.time_ns = event.begin_ns;
        send.number = step.number;
        send.call = SpanOf(event);
        send.request = step.request;
        matcher_.Add(Side::kSend, send);
      } else if (step.shape.action == Action::kReceive && step.stage == Step::Stage::kPosted &&
                 IsPeer(step.shape.peer)) {
        // Postings of one call are in order, so to each other they take no time.
        const int64_t end_ns = event.steps.size() > 2 ? event.begin_ns : event.end_ns;
        receives_.Post(step.request, EndOf(Side::kReceive, step.shape, place), event.begin_ns,
                       end_ns);
      }
      ++place.step;
    }
  }

  void End(uint32_t thread, const RunEvent& event) {
    StepPlace place{index_, thread, event.first_step};
    for (const Step& step : event.steps) {
      if (step.outcome == Outcome::kCancelled && step.shape.action == Action::kReceive) {
        receives_.Cancel(step.request);
      } else if (SideOf(step) == Side::kReceive) {
        MessageEnd receive = EndOf(Side::kReceive, step.shape, place);
        if (step.outcome == Outcome::kDone) {
          receive.time_ns = event.end_ns;
          receive.call = SpanOf(event);
        }
        receive.number = step.number;
        if (step.stage == Step::Stage::kCompleted) {
          receives_.Complete(step.request, receive);
        } else {
          receive.posted_ns = event.begin_ns;
          receive.posted_thread = thread;
          receives_.AddBlocking(receive, event.begin_ns);
        }
      }
      ++place.step;
    }
  }

  const RankTrace& rank_;
  const uint32_t index_;
  ReadContext& context_;
  Matcher& matcher_;
  RunObserver& observer_;
  ReceiveOrder receives_;
  std::vector<Thread> threads_;
  Turns turns_;
};

}  // namespace

std::optional<Side> SideOf(const Step& step) {
  if (!IsPeer(step.shape.peer) || step.outcome == Outcome::kCancelled ||
      step.stage == Step::Stage::kUnfinished)
    return std::nullopt;
  if (step.shape.action == Action::kSend && step.stage != Step::Stage::kCompleted) {
    return Side::kSend;
  }
  if (step.shape.action == Action::kReceive && step.stage != Step::Stage::kPosted) {
    return Side::kReceive;
  }
  return std::nullopt;
}

void Sweep(const Run& run, ReadContext& context, RunObserver& observer) {
  Courier courier(Team::Alone(), run.ranks.size());
  Sweep(run, context, observer, courier);
}

void Sweep(const Run& run, ReadContext& context, RunObserver& observer, Courier& courier) {
  constexpr int64_t kDoneNs = std::numeric_limits<int64_t>::max();
  // Longer batches are faster, and leave more ends waiting for ranks that are behind.
  const size_t batch = std::clamp<size_t>((size_t{1} << 18) / run.ranks.size(), 16, 256);
  const size_t batches_in_round = (size_t{1} << 15) / batch;
  Matcher matcher(run, observer);
  if (courier.team().size() > 1) matcher.Share(courier, context.catalog);
  std::vector<std::unique_ptr<RankSweep>> ranks(run.ranks.size());
  Turns turns;
  for (uint32_t index = 0; index < run.ranks.size(); ++index) {
    if (!courier.Owns(index)) continue;
    ranks[index] = std::make_unique<RankSweep>(run, index, context, matcher, observer);
    turns.emplace(0, index);
  }
  const auto front_ns = [&] { return turns.empty() ? kDoneNs : turns.top().first; };
  // A member sits a round out until the slowest has come to where its last one began.
  int64_t began_ns = 0;
  for (int64_t slowest_ns = 0; slowest_ns != kDoneNs; slowest_ns = courier.Deliver(front_ns())) {
    if (began_ns > slowest_ns && front_ns() > slowest_ns) continue;
    began_ns = front_ns();
    for (size_t done = 0; done < batches_in_round && !turns.empty(); ++done) {
      const uint32_t index = turns.top().second;
      turns.pop();
      if (const std::optional<int64_t> reached = ranks[index]->Advance(batch)) {
        turns.emplace(*reached, index);
      } else {
        ranks[index].reset();
      }
    }
  }
  matcher.Finish();
}

}  // namespace libprof
