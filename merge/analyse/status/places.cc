#include "merge/analyse/status/places.h"

#include <bit>

#include "merge/base/numbers.h"

namespace libprof {
namespace {

using Place = ThreadStatus::Place;

constexpr uint64_t kMinPolls = 3;
// The most processor time that a loop which only waits spends around a poll, and around a sleep.
constexpr double kIdleNsPerPoll = 3'000;
constexpr double kIdleNsPerSleep = 200'000;

Action ActionOf(Role role) {
  if (role == Role::kSend || role == Role::kSynchronousSend) return Action::kSend;
  if (role == Role::kReceive || role == Role::kSendReceive) return Action::kReceive;
  if (role == Role::kProbe) return Action::kProbe;
  return IsNumberedCollective(role) ? Action::kCollective : Action::kNone;
}

class ThreadLocator {
 public:
  ThreadLocator(const RankTrace& rank, const MpiState& mpi_state, int64_t now_ns,
                const Members& members, const Catalog& catalog)
      : rank_(rank), mpi_state_(mpi_state), now_ns_(now_ns), members_(members), catalog_(catalog) {}

  ThreadStatus Of(const MpiState::Thread& thread) const {
    ThreadStatus status{.thread = thread.trace->index,
                        .call = thread.open.value_or(
                            OpenOperation{.shape = thread.last, .begin_ns = thread.last_end_ns})};
    if (status.call.shape.site == 0) return status;
    status.role = catalog_.RoleAt(status.call.shape.site);
    const PendingOperations pending = thread.trace->pending.value_or(PendingOperations{});
    if (IsPoll(status.role) && IsStillPolling(thread)) {
      AddPolling(thread, pending.probed, status);
    } else if (thread.open) {
      AddOpenCall(*thread.trace, pending, status);
    }
    status.for_ns = std::max<int64_t>(now_ns_ - status.call.begin_ns, 0);
    return status;
  }

 private:
  bool IsStillPolling(const MpiState::Thread& thread) const {
    const MpiState::Polling& polling = thread.polling;
    if (polling.calls < kMinPolls) return false;
    const auto interval_ns = static_cast<int64_t>(
        static_cast<uint64_t>(std::max<int64_t>(thread.last_end_ns - polling.begin_ns, 0)) /
        (polling.calls - 1));
    return thread.open || now_ns_ - thread.last_end_ns < kLongWaitNs / 2 + 2 * interval_ns;
  }

  bool OnlyWaits(const MpiState::Thread& thread) const {
    if (!rank_.heartbeat) return false;
    const MpiState::Polling& polling = thread.polling;
    const int64_t span_ns = std::max<int64_t>(thread.last_end_ns - polling.begin_ns, 1);
    const double polls_per_s =
        1e9 * static_cast<double>(polling.calls) / static_cast<double>(span_ns);
    const double between_ns_per_s = static_cast<double>(rank_.heartbeat->cpu_ns_per_s) *
                                    (1 - Ratio(polling.inside_ns, span_ns));
    const double sleeps_per_s =
        std::min(static_cast<double>(rank_.heartbeat->sleeps_per_s), polls_per_s);
    return between_ns_per_s <= kIdleNsPerPoll * polls_per_s + kIdleNsPerSleep * sleeps_per_s;
  }

  OpenOperation Addressed(OpenOperation call, Action action, uint64_t handle,
                          Address address) const {
    Shape& shape = call.shape = {.site = call.shape.site,
                                 .action = action,
                                 .tag = address.tag >= kAnyTag ? address.tag : kNoTag};
    if (address.peer == kAnyPeer || address.peer == kNullPeer) shape.peer = address.peer;
    const KnownCommunicator* known = rank_.ByHandle(handle);
    if (known == nullptr) return call;
    shape.communicator = catalog_.FindCommunicator(known->key);
    shape.peer = members_.Named(rank_, *known, address.peer).value_or(shape.peer);
    return call;
  }

  // Where the trace does not tell which requests it tests, all that are open stand for them.
  void AddPolling(const MpiState::Thread& thread, const Probed& probed,
                  ThreadStatus& status) const {
    const MpiState::Polling& polling = thread.polling;
    status.place = OnlyWaits(thread) ? Place::kPolling : Place::kWorkingAndPolling;
    status.call = {.shape = {.site = status.call.shape.site}, .begin_ns = polling.begin_ns};
    if (polling.tests) {
      for (const auto& [id, request] : mpi_state_.requests) {
        if (polling.may_test_any || polling.tested.contains(id)) status.pending.push_back(request);
      }
      status.is_superset = polling.may_test_any && status.pending.size() > 1;
    }
    status.has_unknown = polling.other || (polling.tests && status.pending.empty()) ||
                         (!polling.may_test_any && status.pending.size() < polling.tested.size());
    if (!polling.probes) return;
    const int64_t since_ns = rank_.scale.Time(probed.since_ticks);
    const bool steady = probed.since_ticks != 0 &&
                        (since_ns <= polling.begin_ns || now_ns_ - since_ns >= kLongWaitNs);
    const OpenOperation probe = Addressed(status.call, Action::kProbe, probed.communicator_handle,
                                          steady ? probed.address : Address{kAnyPeer, kAnyTag});
    status.is_superset = status.is_superset || !steady;
    if (steady && !polling.tests) status.call = probe;
    status.pending.push_back(probe);
  }

  void AddOpenCall(const ThreadTrace& thread, const PendingOperations& pending,
                   ThreadStatus& status) const {
    status.place = Place::kInside;
    status.call.shape.action = ActionOf(status.role);
    const Shape& shape = status.call.shape;
    if (status.role >= Role::kWait && status.role <= Role::kWaitAny) {
      AddAwaited(pending.awaited, status);
    } else if (status.role == Role::kSendReceive && thread.open_call) {
      status.pending = {status.call,
                        Addressed(status.call, Action::kSend, thread.open_call->communicator_handle,
                                  pending.sending)};
    } else if (const auto known = mpi_state_.collectives.find(shape.communicator);
               shape.action == Action::kCollective && known != mpi_state_.collectives.end()) {
      status.call.number = known->second.next;
    }
  }

  void AddAwaited(const Awaited& awaited, ThreadStatus& status) const {
    constexpr uint64_t kRecent = 64;
    uint64_t recent = 0;
    uint64_t older = 0;
    for (const auto& [id, request] : mpi_state_.requests) {
      if (id > awaited.newest) break;
      const uint64_t age = awaited.newest - id;
      const bool wanted =
          awaited.oldest == 0 ||
          (age < kRecent ? (awaited.recent >> age & 1) != 0
                         : id == awaited.oldest || (awaited.older > 1 && id > awaited.oldest));
      if (!wanted) continue;
      ++(age < kRecent && awaited.oldest != 0 ? recent : older);
      status.pending.push_back(request);
    }
    status.is_superset = older > awaited.older || (awaited.oldest == 0 && older != 0);
    status.has_unknown =
        older < awaited.older || recent < static_cast<uint64_t>(std::popcount(awaited.recent));
  }

  const RankTrace& rank_;
  const MpiState& mpi_state_;
  const int64_t now_ns_;
  const Members& members_;
  const Catalog& catalog_;
};

}  // namespace

std::vector<ThreadStatus> LocateThreads(const RankTrace& rank, const MpiState& mpi_state,
                                        int64_t now_ns, const Members& members,
                                        const Catalog& catalog) {
  const ThreadLocator locator(rank, mpi_state, now_ns, members, catalog);
  std::vector<ThreadStatus> threads;
  threads.reserve(mpi_state.threads.size());
  for (const MpiState::Thread& thread : mpi_state.threads) threads.push_back(locator.Of(thread));
  return threads;
}

}  // namespace libprof
