#include "merge/analyse/status/findings.h"

namespace libprof {
namespace {

using Kind = Diagnosis::Kind;
using Wait = Waits::Wait;

bool IsBlocked(const Wait& wait) { return wait.is_long && !wait.may_go_on; }

bool IsFinalizing(const RankStatus& rank) {
  return std::ranges::any_of(rank.threads, [](const ThreadStatus& thread) {
    return thread.role == Role::kFinalize && thread.Waits();
  });
}

// Whether all that could call MPI in the rank is inside a call that it cannot leave by itself. A
// polling loop can, for reasons that no trace shows: a child has ended, or a time has passed.
bool IsSurelyBlocked(const RankStatus& rank) {
  return rank.unseen_threads == 0 && !(rank.may_have_callbacks && IsFinalizing(rank)) &&
         std::ranges::all_of(rank.threads, [](const ThreadStatus& thread) {
           return thread.place == ThreadStatus::Place::kInside;
         });
}

class Finder {
 public:
  Finder(const Waits& waits, Status& status)
      : waits_(waits),
        status_(status),
        blocked_threads_(status.ranks.size()),
        in_knot_(status.ranks.size()) {
    for (const Wait& wait : waits.waits) {
      if (IsBlocked(wait) && !wait.of_nccl && !wait.is_uncertain)
        ++blocked_threads_[wait.waiter.rank];
    }
  }

  void AddDeadlocks() {
    AddKnots(Kind::kDeadlock, false, [&](const Wait& wait) {
      const uint32_t at = wait.waiter.rank;
      return !wait.of_nccl && blocked_threads_[at] == status_.ranks[at].threads.size() &&
             IsSurelyBlocked(status_.ranks[at]);
    });
    // A message on a stream of its own holds nothing up. Collectives must have one order.
    AddKnots(Kind::kDeadlock, true, [&](const Wait& wait) {
      const std::optional<NcclWait>& nccl = status_.ranks[wait.waiter.rank].nccl;
      return wait.of_nccl && nccl && !IsPointToPoint(nccl->operation.function);
    });
    // If no other thread is about to act, and a host with an operation enqueued is waiting for it.
    AddKnots(Kind::kPossibleDeadlock, false, [&](const Wait& wait) {
      return !wait.of_nccl || blocked_threads_[wait.waiter.rank] == 0;
    });
  }

  void AddAwaited() {
    // By target: its waiters, and whether any has waited long.
    std::map<uint32_t, std::pair<std::vector<uint32_t>, bool>> awaited;
    for (const Wait& wait : waits_.waits) {
      const Waiter& waiter = wait.waiter;
      if (wait.of_nccl) continue;
      for (const uint32_t target : waiter.needs_all.empty() ? waiter.needs_any : waiter.needs_all) {
        auto& [waiters, is_long] = awaited[target];
        if (waiters.empty() || waiters.back() != waiter.rank) waiters.push_back(waiter.rank);
        is_long = is_long || wait.is_long;
      }
    }
    for (const auto& [target, waiters] : awaited) AddTarget(target, waiters.first, waiters.second);
  }

  void AddStopped() {
    std::vector<uint32_t> stopped;
    for (uint32_t at = 0; at < status_.ranks.size(); ++at) {
      if (IsStopped(at)) stopped.push_back(at);
    }
    if (stopped.empty()) return;
    std::vector<bool> has_stopped;  // As the targets.
    has_stopped.reserve(waits_.targets.size());
    for (const Target& target : waits_.targets)
      has_stopped.push_back(
          std::ranges::any_of(target.ranks, [&](uint32_t at) { return IsStopped(at); }));
    std::set<uint32_t> waiting;
    for (const Wait& wait : waits_.waits) {
      const Waiter& waiter = wait.waiter;
      for (const uint32_t target : waiter.needs_all.empty() ? waiter.needs_any : waiter.needs_all) {
        if (has_stopped[target]) waiting.insert(waiter.rank);
      }
    }
    status_.findings.push_back(
        {Kind::kStopped, RanksAt(stopped), RanksAt({waiting.begin(), waiting.end()})});
  }

  void AddNccl() {
    std::map<uint32_t, std::vector<uint32_t>> waiters;   // By group.
    std::map<uint64_t, std::set<uint32_t>> collectives;  // The groups of each communicator.
    for (const RankStatus& rank : status_.ranks) {
      if (!rank.nccl || rank.nccl->for_ns < kLongWaitNs) continue;
      waiters[rank.nccl->group].push_back(rank.rank);
      const NcclOperation& operation = rank.nccl->operation;
      if (!IsPointToPoint(operation.function))
        collectives[operation.communicator].insert(rank.nccl->group);
    }
    for (const auto& [communicator, groups] : collectives) {
      const uint32_t one = *groups.begin();
      const uint32_t other = *groups.rbegin();
      const auto lacks = [&](uint32_t group, uint32_t those) {
        return std::ranges::binary_search(status_.nccl_absent[group].ranks, waiters[those].front());
      };
      if (one == other || !lacks(one, other) || !lacks(other, one)) continue;
      Diagnosis order{.kind = Kind::kOrder,
                      .ranks = std::move(waiters.extract(other).mapped()),
                      .waiting = std::move(waiters.extract(one).mapped()),
                      .of_nccl = true};
      if (order.ranks.size() > order.waiting.size()) std::swap(order.ranks, order.waiting);
      status_.findings.push_back(std::move(order));
    }
    for (auto& [group, ranks] : waiters) {
      status_.findings.push_back({.kind = Kind::kAbsent,
                                  .ranks = status_.nccl_absent[group].ranks,
                                  .waiting = std::move(ranks),
                                  .of_nccl = true});
    }
  }

 private:
  std::vector<uint32_t> RanksAt(std::vector<uint32_t> indices) const {
    for (uint32_t& at : indices) at = status_.ranks[at].rank;
    return indices;
  }

  template <typename Counts>
  void AddKnots(Kind kind, bool of_nccl, Counts counts) {
    std::vector<Waiter> waiters;
    for (const Wait& wait : waits_.waits) {
      if (IsBlocked(wait) && counts(wait)) waiters.push_back(wait.waiter);
    }
    for (const std::vector<uint32_t>& knot :
         FindKnots(status_.ranks.size(), waits_.targets, waiters)) {
      if (std::ranges::any_of(knot, [&](uint32_t at) { return in_knot_[at]; })) continue;
      for (const uint32_t at : knot) in_knot_[at] = true;
      status_.findings.push_back({.kind = kind, .ranks = RanksAt(knot), .of_nccl = of_nccl});
    }
  }

  bool IsStopped(uint32_t at) const {
    return status_.ranks[at].liveness.state == RankState::kStopped;
  }

  // One that was killed in a deadlock is no cause of it.
  bool HasEnded(uint32_t at) const {
    const RankStatus& rank = status_.ranks[at];
    return IsFinalizing(rank) || (!rank.liveness.IsAlive() && !in_knot_[at] &&
                                  (rank.liveness.EndedItself() ||
                                   std::ranges::none_of(rank.threads, &ThreadStatus::Waits)));
  }

  bool IsDisputed(const OpenOperation& collective) const {
    return std::ranges::any_of(status_.findings, [&](const Diagnosis& finding) {
      return finding.kind == Kind::kOrder && finding.own.number == collective.number &&
             finding.own.shape.communicator == collective.shape.communicator;
    });
  }

  void AddTarget(uint32_t id, const std::vector<uint32_t>& waiters, bool is_long) {
    const Target& target = waits_.targets[id];
    const OpenOperation& operation = waits_.operations[id];
    const auto add = [&](Kind kind, const std::vector<uint32_t>& ranks) {
      status_.findings.push_back({kind, RanksAt(ranks), RanksAt(waiters), operation});
    };
    std::vector<uint32_t> others;
    std::ranges::set_difference(target.ranks, waiters, std::back_inserter(others));
    std::vector<uint32_t> ended;
    std::ranges::copy_if(others, std::back_inserter(ended), [&](uint32_t at) {
      return HasEnded(at) && (is_long || !status_.ranks[at].liveness.IsAlive());
    });
    if (!ended.empty() && (!target.any || ended.size() == others.size())) add(Kind::kEnded, ended);
    if (!is_long || others.empty() || operation.IsReceive()) return;

    const bool to_one = operation.shape.site == 0;
    const bool finalizes = IsFinalizing(status_.ranks[waiters.front()]);
    if (!to_one && !finalizes) {
      if (!IsDisputed(operation)) add(Kind::kAbsent, others);
      return;
    }
    std::erase_if(others, [&](uint32_t at) {
      return HasEnded(at) || IsStopped(at) ||
             std::ranges::any_of(status_.ranks[at].threads, &ThreadStatus::Waits);
    });
    if (!others.empty()) add(Kind::kSlow, others);
  }

  const Waits& waits_;
  Status& status_;
  std::vector<size_t> blocked_threads_;
  std::vector<bool> in_knot_;
};

}  // namespace

void AddFindings(const Waits& waits, Status& status) {
  Finder finder(waits, status);
  finder.AddDeadlocks();
  finder.AddStopped();
  finder.AddAwaited();
  finder.AddNccl();
}

}  // namespace libprof
