#include "merge/align/bounds.h"

#include <array>
#include <list>
#include <map>

#include "merge/match/nccl_matcher.h"
#include "merge/match/sweep.h"

namespace libprof {
namespace {

// In all but kUnknown, each rank that gets data gets it from every rank that gives some. That is
// not so in a scan, in MPI_Alltoallv or among neighbours.
enum class Flow : uint8_t { kUnknown, kBarrier, kAllToAll, kRooted };

Flow FlowOf(std::string_view function) {
  constexpr auto kAllToAll = std::to_array<std::string_view>(
      {"MPI_Allreduce", "MPI_Allgather", "MPI_Allgatherv", "MPI_Alltoall", "MPI_Reduce_scatter",
       "MPI_Reduce_scatter_block"});
  constexpr auto kRooted = std::to_array<std::string_view>(
      {"MPI_Bcast", "MPI_Scatter", "MPI_Scatterv", "MPI_Reduce", "MPI_Gather", "MPI_Gatherv"});
  if (function.ends_with("_c")) function.remove_suffix(2);
  if (function == "MPI_Barrier") return Flow::kBarrier;
  if (std::ranges::count(kAllToAll, function) != 0) return Flow::kAllToAll;
  return std::ranges::count(kRooted, function) != 0 ? Flow::kRooted : Flow::kUnknown;
}

bool IsData(uint64_t bytes) { return bytes != 0 && bytes != kNoBytes; }

// Keeps one moment for each domain, in order of domain.
template <typename Better>
void Keep(std::vector<Moment>& moments, const Moment& moment, Better better) {
  const auto at = std::ranges::lower_bound(moments, moment.domain, {}, &Moment::domain);
  if (at == moments.end() || at->domain != moment.domain) {
    moments.insert(at, moment);
  } else if (better(moment.ns, at->ns)) {
    *at = moment;
  }
}

class BoundFinder final : public RunObserver {
 public:
  BoundFinder(const Run& run, const std::vector<Domain>& domains, const Catalog& catalog,
              BoundObserver& observer)
      : catalog_(catalog),
        observer_(observer),
        has_spawned_(std::ranges::any_of(
            run.ranks, [](const RankTrace& rank) { return rank.process.world != 0; })),
        domain_of_(run.ranks.size()) {
    for (uint32_t domain = 0; domain < domains.size(); ++domain) {
      for (const uint32_t rank : domains[domain].ranks) domain_of_[rank] = domain;
    }
  }

  void OnEvent(uint32_t rank, const RunEvent& event) override {
    if (event.kind != Event::Kind::kCall) return;
    const Step& step = event.steps[0];
    const Shape& shape = step.shape;
    if (shape.action != Action::kCollective || step.stage != Step::Stage::kWhole || !step.number ||
        (shape.flags & kFailed) != 0) {
      return;
    }
    const uint32_t function = catalog_.site(shape.site).function;
    while (flows_.size() <= function) flows_.push_back(FlowOf(catalog_.functions()[flows_.size()]));
    const Flow flow = flows_[function];
    const Catalog::Communicator& communicator = catalog_.communicator(shape.communicator);
    // In an intercommunicator a rank need not wait for its own group. Where there are several
    // worlds, two communicators that span them may share a key.
    if (flow == Flow::kUnknown || communicator.size < 2 ||
        (flow != Flow::kRooted && communicator.inter) ||
        (has_spawned_ && !communicator.origin.empty())) {
      return;
    }

    const Key key{shape.communicator, *step.number, function};
    const auto [entry, added] = by_key_.try_emplace(key);
    if (added) entry->second = open_.insert(open_.end(), {.key = key, .flow = flow});
    Collective& collective = *entry->second;
    held_ -= collective.Weight();
    if (flow == Flow::kBarrier || IsData(shape.bytes)) {
      Keep(collective.entries, {domain_of_[rank], event.begin_ns}, std::greater());
    }
    if (flow == Flow::kBarrier || IsData(shape.received_bytes)) {
      Keep(collective.exits, {domain_of_[rank], event.end_ns}, std::less());
    }
    ++collective.arrived;
    held_ += collective.Weight();
    if (collective.arrived == communicator.size) Close(entry->second);
    // One with a member that left no trace is never complete. What it has so far is still true.
    while (held_ > kMaxHeld) Close(open_.begin());
  }

  void OnMessage(const MessageEnd& send, const MessageEnd& receive) override {
    if (!send.time_ns || !receive.time_ns) return;
    Emit({domain_of_[send.place.rank], *send.time_ns},
         {domain_of_[receive.place.rank], *receive.time_ns});
  }

  void OnUnmatched(Side /*side*/, const MessageEnd& /*end*/) override {}

  // Only kernels give bounds: NCCL's calls return before any data has moved.
  void OnNccl(const NcclMatch& match) {
    using enum NcclFunction;
    const NcclFunction function = match.parts.front().operation.function;
    const bool all_to_all = function == kAllReduce || function == kAllGather ||
                            function == kReduceScatter || function == kAllToAll;
    Collective collective{.flow = all_to_all ? Flow::kAllToAll : Flow::kRooted};
    for (const NcclPart& part : match.parts) {
      const NcclOperation& own = part.operation;
      if (!own.has_kernel || own.bytes == 0) continue;
      const bool root = own.member_plus_one != 0 && own.member_plus_one == own.peer_plus_one;
      const bool spreads = function == kBroadcast || function == kScatter;
      const bool gathers = function == kReduce || function == kGather;
      if (all_to_all || own.function == kSend || gathers || (spreads && root)) {
        Keep(collective.entries, {domain_of_[part.rank], part.begin_ns}, std::greater());
      }
      if (all_to_all || own.function == kReceive || spreads || (gathers && root)) {
        Keep(collective.exits, {domain_of_[part.rank], part.end_ns}, std::less());
      }
    }
    EmitBounds(collective);
  }

  void Finish() {
    while (!open_.empty()) Close(open_.begin());
  }

 private:
  using Key = std::array<uint32_t, 3>;  // Communicator, number and function.

  struct Collective {
    Key key;
    Flow flow;
    uint32_t arrived = 0;
    std::vector<Moment> entries;  // Each domain's last, of the ranks that give data.
    std::vector<Moment> exits;    // Each domain's first, of the ranks that get data.

    // Its memory, in Moments.
    size_t Weight() const { return arrived == 0 ? 0 : 16 + entries.size() + exits.size(); }
  };
  static constexpr size_t kMaxHeld = size_t{1} << 21;

  void Emit(const Moment& cause, const Moment& effect) {
    if (cause.domain != effect.domain) observer_.OnBound({cause, effect});
  }

  void EmitBounds(const Collective& collective) {
    const std::vector<Moment>& entries = collective.entries;
    const std::vector<Moment>& exits = collective.exits;
    if (!entries.empty() && !exits.empty()) {
      // The lowest domain is a hub that stays the same from one collective to the next. The last to
      // enter and the first to leave give the tightest bounds.
      const Moment last = std::ranges::max(entries, {}, &Moment::ns);
      const Moment first = std::ranges::min(exits, {}, &Moment::ns);
      for (const Moment& exit : exits) Emit(entries.front(), exit);
      for (const Moment& entry : entries) Emit(entry, exits.front());
      if (last.domain != entries.front().domain) {
        for (const Moment& exit : exits) Emit(last, exit);
      }
      if (first.domain != exits.front().domain) {
        for (const Moment& entry : entries) Emit(entry, first);
      }
      if (collective.flow != Flow::kRooted && entries.size() == exits.size()) {
        observer_.OnExits(exits);
      }
    }
  }

  void Close(std::list<Collective>::iterator collective) {
    EmitBounds(*collective);
    held_ -= collective->Weight();
    by_key_.erase(collective->key);
    open_.erase(collective);
  }

  const Catalog& catalog_;
  BoundObserver& observer_;
  const bool has_spawned_;
  std::vector<uint32_t> domain_of_;  // By rank.
  std::vector<Flow> flows_;          // By function.
  std::list<Collective> open_;       // Oldest first.
  std::map<Key, std::list<Collective>::iterator> by_key_;
  size_t held_ = 0;
};

}  // namespace

void FindBounds(const Run& run, const std::vector<Domain>& domains, ReadContext& context,
                const NcclLog& nccl, BoundObserver& observer) {
  BoundFinder finder(run, domains, context.catalog, observer);
  Sweep(run, context, finder);
  finder.Finish();
  MatchNccl(run, nccl, [&](const NcclMatch& match) { finder.OnNccl(match); });
}

}  // namespace libprof
