#include "merge/analyse/status/waits.h"

namespace libprof {
namespace {

// No network is slower. A message that could still be on its way at this rate explains a wait.
constexpr int64_t kSlowestNsPerByte = 1000;
constexpr uint64_t kAlwaysEagerBytes = 64;

class WaitFinder {
 public:
  WaitFinder(const Run& run, const Status& status, const CollectiveOrder& order,
             const Catalog& catalog)
      : run_(run), status_(status), order_(order), catalog_(catalog) {}

  Waits Find() {
    for (uint32_t at = 0; at < status_.ranks.size(); ++at) {
      const RankStatus& rank = status_.ranks[at];
      // What a stopped rank waits for may have come long ago.
      if (rank.liveness.state == RankState::kStopped) continue;
      // One that has given up a wait of PyTorch's, as after a timeout, still shows why.
      const bool gave_up = std::ranges::any_of(rank.threads, [&](const ThreadStatus& thread) {
        return thread.Waits() && catalog_.InfoAt(thread.call.shape.site).is_of_torch;
      });
      if (rank.liveness.EndedItself() && !gave_up) continue;
      for (const ThreadStatus& thread : rank.threads) {
        if (thread.Waits()) AddThread(at, thread);
      }
      if (rank.nccl) AddNccl(at, *rank.nccl);
    }
    return std::move(waits_);
  }

 private:
  enum class Use : uint8_t { kRank, kAnyMember, kAllAbsent, kAnyAbsent, kNotInCall, kNccl };
  // Waiters with the same key wait for the same ranks.
  struct Key {
    Use use;
    uint32_t id;  // Of the rank, communicator or group.
    // Of a collective. Members that differ in any of these miss different ranks.
    uint32_t number = 0;
    std::string_view function;
    int32_t root = 0;
    std::pair<uint32_t, uint64_t> data;

    auto Order() const { return std::tuple(use, id, number, function, root, data); }
    bool operator<(const Key& other) const { return Order() < other.Order(); }
  };

  // What an operation waits for. It is `certain` if the operation cannot have ended without.
  struct Dependence {
    std::optional<uint32_t> target;
    bool certain = false;
  };

  // Nothing if `make` gives no rank.
  template <typename Make>
  std::optional<uint32_t> TargetOf(const Key& key, const OpenOperation& operation, Make make) {
    const auto [entry, added] = ids_.try_emplace(key);
    if (!added) return entry->second;
    std::vector<uint32_t> ranks = make();
    if (ranks.empty()) return std::nullopt;
    const Use use = key.use;
    waits_.targets.push_back({std::move(ranks), use == Use::kAnyMember || use == Use::kAnyAbsent});
    waits_.operations.push_back(use != Use::kRank ? operation : OpenOperation{});
    return entry->second = static_cast<uint32_t>(waits_.targets.size() - 1);
  }

  std::optional<uint32_t> OneRank(int32_t peer) {
    const std::optional<uint32_t> at = run_.Find(peer);
    if (!at) return std::nullopt;
    return TargetOf({Use::kRank, *at}, {}, [&] { return std::vector{*at}; });
  }

  // A member that has ended will send no more.
  std::optional<uint32_t> AnyMember(const OpenOperation& receive) {
    return TargetOf({Use::kAnyMember, receive.shape.communicator}, receive, [&] {
      auto [members, all] = order_.MembersOf(receive.shape.communicator);
      if (!all) members.clear();
      std::vector<uint32_t> live = members;
      std::erase_if(live, [&](uint32_t at) { return status_.ranks[at].liveness.EndedItself(); });
      return live.size() > 1 ? live : members;
    });
  }

  Dependence OnCollective(uint32_t at, const OpenOperation& collective) {
    const Shape& shape = collective.shape;
    const std::string_view name = catalog_.InfoAt(shape.site).plain_name;
    const Role role = catalog_.RoleAt(shape.site);
    const auto absent = [&](Use use) {
      return TargetOf({use, shape.communicator, collective.number.value_or(0), name, shape.peer,
                       order_.DataOf(shape)},
                      collective, [&] { return order_.AbsentFrom(collective); });
    };
    const bool inter = catalog_.communicator(shape.communicator).inter;
    const bool is_root = run_.Find(shape.peer) == at;
    if (!inter && (role == Role::kAllToAll || (role == Role::kToRoot && is_root))) {
      return {absent(Use::kAllAbsent), true};
    }
    const std::optional<uint32_t> any = absent(Use::kAnyAbsent);
    if (any && role == Role::kFromRoot && !inter &&
        std::ranges::binary_search(waits_.targets[*any].ranks,
                                   run_.Find(shape.peer).value_or(at))) {
      return {TargetOf({Use::kNotInCall, shape.communicator, collective.number.value_or(0), name,
                        shape.peer},
                       collective, [&] { return std::vector{run_.Find(shape.peer).value_or(at)}; }),
              true};
    }
    return {any, false};
  }

  // For a call that takes no number: the members that are not in it now, and have not been.
  std::optional<uint32_t> NotInCall(uint32_t at, const ThreadStatus& own) {
    const RankTrace& trace = run_.ranks[at];
    const bool finalizes = own.role == Role::kFinalize;
    if (trace.process.mpi_alone) return std::nullopt;
    const uint32_t communicator = own.call.shape.communicator;
    return TargetOf({Use::kNotInCall, communicator, trace.process.world}, own.call, [&] {
      std::vector<uint32_t> ranks = order_.MembersOf(communicator).first;
      for (uint32_t other = 0; finalizes && other < run_.ranks.size(); ++other) {
        const RankTrace& peer = run_.ranks[other];
        if (peer.process.world == trace.process.world && !peer.child_of) ranks.push_back(other);
      }
      std::erase_if(ranks, [&](uint32_t other) {
        const RankStatus& rank = status_.ranks[other];
        return rank.liveness.state == RankState::kFinished || !rank.is_known ||
               (!finalizes && order_.HasFreed(other, communicator, at)) ||
               std::ranges::any_of(rank.threads, [&](const ThreadStatus& thread) {
                 return thread.role == own.role && thread.call.shape.communicator == communicator;
               });
      });
      return ranks;
    });
  }

  // A send that is not synchronous may have been buffered long ago.
  Dependence On(uint32_t at, const OpenOperation& operation) {
    const Shape& shape = operation.shape;
    if (shape.action == Action::kCollective) return OnCollective(at, operation);
    if (shape.communicator == 0) return {};
    if (operation.IsReceive()) {
      return {shape.peer == kAnyPeer ? AnyMember(operation) : OneRank(shape.peer),
              operation.uncertainty == Uncertainty::kNone};
    }
    if (shape.action != Action::kSend) return {};
    return {OneRank(shape.peer), catalog_.RoleAt(shape.site) == Role::kSynchronousSend};
  }

  // A large message may move only while its other rank is in MPI.
  bool MayBeOnItsWay(const OpenOperation& operation, int64_t for_ns) const {
    const uint64_t bytes = operation.shape.bytes;
    const std::optional<uint32_t> peer = run_.Find(operation.shape.peer);
    const bool attended =
        peer && std::ranges::any_of(status_.ranks[*peer].threads, &ThreadStatus::Waits);
    return bytes >
           (attended ? static_cast<uint64_t>(for_ns / kSlowestNsPerByte) : kAlwaysEagerBytes);
  }

  void AddThread(uint32_t at, const ThreadStatus& thread) {
    Waits::Wait wait{.waiter = {.rank = at}, .is_long = thread.for_ns >= kLongWaitNs};
    const bool any = thread.role == Role::kWaitAny || thread.place == ThreadStatus::Place::kPolling;
    bool explained = thread.has_unknown;
    bool is_uncertain = false;
    const auto add = [&](const OpenOperation& operation) {
      if (operation.has_partner) {
        explained = explained || any || MayBeOnItsWay(operation, thread.for_ns);
        return;
      }
      if (!any && catalog_.RoleAt(operation.shape.site) == Role::kBufferedSend) return;
      is_uncertain = is_uncertain || operation.uncertainty == Uncertainty::kOpenSend;
      const Dependence dependence = On(at, operation);
      explained = explained || !dependence.target;
      if (!dependence.target) return;
      const bool needed = dependence.certain && !any && !thread.is_superset;
      (needed ? wait.waiter.needs_all : wait.waiter.needs_any).push_back(*dependence.target);
    };
    if (thread.role == Role::kFinalize || thread.role == Role::kFreeWindow) {
      if (const std::optional<uint32_t> target = NotInCall(at, thread))
        wait.waiter.needs_all = {*target};
    } else if (thread.pending.empty()) {
      add(thread.call);
    }
    std::ranges::for_each(thread.pending, add);
    wait.may_go_on = wait.waiter.needs_all.empty() && (explained || wait.waiter.needs_any.empty());
    wait.is_uncertain = is_uncertain && wait.waiter.needs_all.empty();
    waits_.waits.push_back(std::move(wait));
  }

  void AddNccl(uint32_t at, const NcclWait& nccl) {
    const std::optional<uint32_t> target = TargetOf({Use::kNccl, nccl.group}, {}, [&] {
      std::vector<uint32_t> ranks;
      for (const uint32_t rank : status_.nccl_absent[nccl.group].ranks) {
        if (const auto other = run_.Find(static_cast<int32_t>(rank))) ranks.push_back(*other);
      }
      return ranks;
    });
    if (!target) return;
    const RankTrace& trace = run_.ranks[at];
    const int64_t quiet_ns = status_.ranks[at].liveness.seen_ns - trace.scale.Time(trace.end_ticks);
    waits_.waits.push_back(
        {.waiter = {at, {*target}}, .is_long = quiet_ns >= kLongWaitNs, .of_nccl = true});
  }

  const Run& run_;
  const Status& status_;
  const CollectiveOrder& order_;
  const Catalog& catalog_;
  Waits waits_;
  std::map<Key, std::optional<uint32_t>> ids_;
};

}  // namespace

Waits FindWaits(const Run& run, const Status& status, const CollectiveOrder& order,
                const Catalog& catalog) {
  return WaitFinder(run, status, order, catalog).Find();
}

}  // namespace libprof
