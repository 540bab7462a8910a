#include "merge/analyse/status/ledger.h"

#include "merge/analyse/status/functions.h"
#include "merge/analyse/tally.h"
#include "merge/match/sweep.h"

namespace libprof {
namespace {

constexpr size_t kRecentCollectives = 64;

class LedgerReader {
 public:
  LedgerReader(const RankTrace& rank, ReadContext& context) : rank_(rank), context_(context) {}

  Ledger Read() {
    for (const ThreadTrace& thread : rank_.threads) ReadThread(thread);
    if (rank_.has_gaps && ledger_.whole_since_ns == Ledger::kAlways) {
      ledger_.whole_since_ns = rank_.scale.Time(rank_.end_ticks);
    }
    // One from before a gap may have ended in it, unless it was listed afterwards.
    std::erase_if(ledger_.requests, [&](const auto& open) {
      return open.second.begin_ns < ledger_.whole_since_ns || ended_.contains(open.first);
    });
    for (const auto& [handle, known] : rank_.communicators) {
      Advance(ledger_.collectives[context_.catalog.InternCommunicator(known)].next,
              known.collectives);
    }
    return std::move(ledger_);
  }

 private:
  // 0 stands for no count yet.
  static void Advance(uint32_t& next, uint32_t to) {
    if (next == 0 || (to != 0 && IsAfter(to, next))) next = to;
  }

  void ReadThread(const ThreadTrace& trace) {
    Ledger::Thread thread{.trace = &trace};
    for (ThreadReader reader(rank_, trace, context_); reader.Next();) {
      const RunEvent& event = reader.event();
      if (reader.resumption()) {
        thread.polling = {};
        Resume(*reader.resumption(), event.begin_ns);
      }
      if (event.kind == Event::Kind::kUnfinished) {
        thread.open = {.shape = event.steps[0].shape, .begin_ns = event.begin_ns};
        continue;
      }
      NoteCall(event, thread);
      for (const Step& step : event.steps) AddStep(step, event);
    }
    if (trace.wants) ledger_.threads.push_back(thread);
  }

  void Resume(const ThreadReader::Resumption& resumption, int64_t ns) {
    ledger_.whole_since_ns = std::max(ledger_.whole_since_ns, ns);
    for (const OpenRequest& open : resumption.open_receives) {
      ledger_.requests[open.request] = {
          .shape = open.shape, .begin_ns = ns, .request = open.request};
    }
  }

  void NoteCall(const RunEvent& event, Ledger::Thread& thread) {
    Ledger::Polling& polling = thread.polling;
    const auto add_polls = [&](uint32_t site, uint64_t calls, int64_t ns) {
      if (polling.calls == 0) polling.begin_ns = event.begin_ns;
      polling.calls += calls;
      AddTime(polling.inside_ns, ns);
      const Role role = roles_.At(site);
      (role == Role::kTest           ? polling.tests
       : role == Role::kPollingProbe ? polling.probes
                                     : polling.other) = true;
    };
    thread.last_end_ns = event.end_ns;
    for (const PollCount& polls : event.polls) {
      thread.last = {.site = static_cast<uint32_t>(polls.shape)};
      add_polls(thread.last.site, polls.calls, rank_.scale.Length(polls.ticks));
    }
    if (event.steps.empty()) return;
    thread.last = event.steps[0].shape;
    if (roles_.At(thread.last.site) == Role::kFreeWindow)
      ledger_.freed_windows.insert(thread.last.communicator);
    if (event.steps.size() == 1 && thread.last.action == Action::kNone &&
        IsPoll(roles_.At(thread.last.site))) {
      add_polls(thread.last.site, 1, event.end_ns - event.begin_ns);
    } else {
      polling = {};
    }
  }

  void AddStep(const Step& step, const RunEvent& event) {
    Operation operation{step.shape, step.number, event.begin_ns, step.request};
    if (step.stage == Step::Stage::kPosted) ledger_.requests[step.request] = operation;
    if (step.stage == Step::Stage::kCompleted) {
      ledger_.requests.erase(step.request);
      // Another thread, which is read later, may have posted or listed it.
      if (rank_.threads.size() > 1) ended_.insert(step.request);
    } else if (step.shape.action == Action::kCollective && step.number) {
      Ledger::Collectives& collectives = ledger_.collectives[step.shape.communicator];
      Advance(collectives.next, *step.number + 1);
      std::map<uint32_t, Shape>& recent = collectives.recent;
      recent.insert_or_assign(recent.end(), *step.number, step.shape);
      if (recent.size() > kRecentCollectives) recent.erase(recent.begin());
    }

    const std::optional<Side> side = SideOf(step);
    if (!side || !HasChannel(step.shape)) return;
    if (side == Side::kReceive) operation.begin_ns = event.end_ns;
    Ledger::Count& count =
        (side == Side::kSend ? ledger_.sent
                             : ledger_.received)[ChannelOf(rank_.process.rank, step.shape)];
    Advance(count.next, step.number.value_or(count.next) + 1);
    count.numbered = step.number.has_value();
    if (count.last.shape.site == 0 || operation.begin_ns >= count.last.begin_ns)
      count.last = operation;
  }

  const RankTrace& rank_;
  ReadContext& context_;
  Ledger ledger_;
  std::set<uint64_t> ended_;
  SiteRoles roles_{context_.catalog};
};

}  // namespace

Ledger ReadLedger(const RankTrace& rank, ReadContext& context) {
  return LedgerReader(rank, context).Read();
}

Channel ChannelOf(uint32_t rank, const Shape& shape) {
  const auto self = static_cast<int32_t>(rank);
  const bool sends = shape.action == Action::kSend;
  return {shape.communicator, sends ? self : shape.peer, sends ? shape.peer : self, shape.tag};
}

}  // namespace libprof
