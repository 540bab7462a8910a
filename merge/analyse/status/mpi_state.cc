#include "merge/analyse/status/mpi_state.h"

#include "merge/analyse/tally.h"
#include "merge/model/functions.h"
#include "merge/read/thread_reader.h"

namespace libprof {
namespace {

constexpr size_t kRecentCollectives = 64;

class MpiStateReader {
 public:
  MpiStateReader(const RankTrace& rank, ReadContext& context) : rank_(rank), context_(context) {}

  MpiState Read() {
    for (const ThreadTrace& thread : rank_.threads) ReadThread(thread);
    if (rank_.has_gaps && mpi_state_.whole_since_ns == MpiState::kAlways) {
      mpi_state_.whole_since_ns = rank_.scale.Time(rank_.end_ticks);
    }
    // One from before a gap may have ended in it, unless it was listed afterwards.
    std::erase_if(mpi_state_.requests, [&](const auto& open) {
      return open.second.begin_ns < mpi_state_.whole_since_ns || ended_.contains(open.first);
    });
    for (const auto& [handle, known] : rank_.communicators) {
      Advance(mpi_state_.collectives[context_.catalog.FindCommunicator(known.key)].next,
              known.collectives);
    }
    return std::move(mpi_state_);
  }

 private:
  // 0 stands for no count yet.
  static void Advance(uint32_t& next, uint32_t to) {
    if (next == 0 || (to != 0 && IsAfter(to, next))) next = to;
  }

  void ReadThread(const ThreadTrace& trace) {
    MpiState::Thread thread{.trace = &trace};
    for (SliceReader reader(rank_, trace, context_); reader.Next();) {
      const Slice slice = reader.slice();
      if (reader.resumption() != nullptr) {
        thread.polling = {};
        Resume(*reader.resumption(), slice.begin_ns);
      }
      if (slice.kind == EventKind::kUnfinished) {
        thread.open = {.shape = static_cast<const Shape&>(slice.shape()),
                       .begin_ns = slice.begin_ns};
        continue;
      }
      NoteCall(slice, thread);
      for (const Operation& operation : slice.operations) AddOperation(operation, slice);
    }
    if (trace.pending) mpi_state_.threads.push_back(thread);
  }

  void Resume(const Resumption& resumption, int64_t ns) {
    mpi_state_.whole_since_ns = std::max(mpi_state_.whole_since_ns, ns);
    for (const OpenRequest& open : resumption.open_receives) {
      mpi_state_.requests[open.request] = {
          .shape = open.shape, .begin_ns = ns, .request = open.request};
    }
  }

  void NoteCall(const Slice& slice, MpiState::Thread& thread) {
    MpiState::Polling& polling = thread.polling;
    const auto add_polls = [&](uint32_t site, uint64_t calls, int64_t ns) {
      if (polling.calls == 0) polling.begin_ns = slice.begin_ns;
      polling.calls += calls;
      AddTime(polling.inside_ns, ns);
      const Role role = context_.catalog.RoleAt(site);
      (role == Role::kTest || role == Role::kTestMany ? polling.tests
       : role == Role::kPollingProbe                  ? polling.probes
                                                      : polling.other) = true;
      const Polled* polled = slice.polled();
      if (polled != nullptr) polled->ForRequests([&](uint64_t id) { polling.tested.insert(id); });
      if (polled == nullptr || (polled->kinds & Polled::kOtherRequests) != 0)
        polling.may_test_any = true;
    };
    thread.last_end_ns = slice.end_ns;
    for (const Polls& polls : slice.polls) {
      thread.last = {.site = polls.shape->site};
      add_polls(thread.last.site, polls.calls, rank_.scale.Length(polls.ticks));
    }
    if (slice.operations.empty()) return;
    thread.last = static_cast<const Shape&>(slice.shape());
    if (context_.catalog.RoleAt(thread.last.site) == Role::kFreeWindow)
      mpi_state_.freed_windows.insert(thread.last.communicator);
    if (slice.operations.size() == 1 && thread.last.action == Action::kNone &&
        IsPoll(context_.catalog.RoleAt(thread.last.site))) {
      add_polls(thread.last.site, 1, slice.end_ns - slice.begin_ns);
    } else if (polling.calls != 0) {
      polling = {};
    }
  }

  void AddOperation(const Operation& operation, const Slice& slice) {
    const std::optional<uint32_t> number =
        operation.is_numbered ? CountOf(operation.number, operation.shape->tag) : std::nullopt;
    OpenOperation open{static_cast<const Shape&>(*operation.shape), number, slice.begin_ns,
                       operation.request};
    if (operation.stage == Operation::Stage::kPosted) mpi_state_.requests[operation.request] = open;
    if (operation.stage == Operation::Stage::kCompleted) {
      mpi_state_.requests.erase(operation.request);
      // Another thread, which is read later, may have posted or listed it.
      if (rank_.threads.size() > 1) ended_.insert(operation.request);
    } else if (operation.shape->action == Action::kCollective && number) {
      MpiState::Collectives& collectives = mpi_state_.collectives[operation.shape->communicator];
      Advance(collectives.next, *number + 1);
      std::map<uint32_t, Shape>& recent = collectives.recent;
      recent.insert_or_assign(recent.end(), *number, *operation.shape);
      if (recent.size() > kRecentCollectives) recent.erase(recent.begin());
    }

    const std::optional<Side> side = SideOf(operation);
    if (!side || !HasChannel(*operation.shape)) return;
    if (side == Side::kReceive) open.begin_ns = slice.end_ns;
    MpiState::Count& count =
        (side == Side::kSend
             ? mpi_state_.sent
             : mpi_state_.received)[ChannelOf(rank_.process.rank, *operation.shape)];
    Advance(count.next, number.value_or(count.next) + 1);
    count.numbered = number.has_value();
    if (count.last.shape.site == 0 || open.begin_ns >= count.last.begin_ns) count.last = open;
  }

  const RankTrace& rank_;
  ReadContext& context_;
  MpiState mpi_state_;
  std::set<uint64_t> ended_;
};

}  // namespace

MpiState ReadMpiState(const RankTrace& rank, ReadContext& context) {
  return MpiStateReader(rank, context).Read();
}

}  // namespace libprof
