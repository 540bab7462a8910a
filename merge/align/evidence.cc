#include "merge/align/evidence.h"

#include "merge/exec/shuffle.h"
#include "merge/match/nccl_matcher.h"
#include "merge/match/sweep.h"

namespace libprof {
namespace {

// In all but kUnknown, each rank that gets data gets it from every rank that gives some. That is
// not so in a scan, in MPI_Alltoallv or among neighbours.
enum class DataFlow : uint8_t { kUnknown, kBarrier, kAllToAll, kRooted };

DataFlow FlowOf(const FunctionInfo& function) {
  if (function.collective == CollectiveKind::kNone) return DataFlow::kUnknown;
  if (function.collective == CollectiveKind::kBarrier) return DataFlow::kBarrier;
  if (function.role == Role::kAllToAll) return DataFlow::kAllToAll;
  return function.role == Role::kFromRoot || function.role == Role::kToRoot ? DataFlow::kRooted
                                                                            : DataFlow::kUnknown;
}

void AddBounds(const std::vector<Moment>& entries, const std::vector<Moment>& exits,
               std::vector<Bound>& bounds) {
  const auto add = [&](const Moment& cause, const Moment& effect) {
    if (cause.domain != effect.domain) bounds.push_back({cause, effect});
  };
  // The lowest domain is a hub that stays the same from one collective to the next. The last to
  // enter and the first to leave give the tightest bounds.
  const Moment last = std::ranges::max(entries, {}, &Moment::ns);
  const Moment first = std::ranges::min(exits, {}, &Moment::ns);
  for (const Moment& exit : exits) add(entries.front(), exit);
  for (const Moment& entry : entries) add(entry, exits.front());
  if (last.domain != entries.front().domain) {
    for (const Moment& exit : exits) add(last, exit);
  }
  if (first.domain != exits.front().domain) {
    for (const Moment& entry : entries) add(entry, first);
  }
}

}  // namespace

class ClockEvidence::Collector final : public Reducer {
 public:
  Collector(const Job& job, ClockEvidence& evidence)
      : job_(job),
        evidence_(evidence),
        has_spawned_(std::ranges::any_of(
            job.run.ranks, [](const RankTrace& rank) { return rank.process.world != 0; })),
        domain_of_rank_(job.run.ranks.size()),
        exits_(job.executor, job.sharding.shards) {
    for (uint32_t domain = 0; domain < evidence.domains_.size(); ++domain) {
      for (const uint32_t rank : evidence.domains_[domain].ranks) domain_of_rank_[rank] = domain;
    }
    for (uint32_t track = 0; track < job.run.tracks.size(); ++track)
      domain_of_track_.push_back(domain_of_rank_[job.run.tracks[track].rank]);
    for (uint32_t shard = 0; shard < job.shards(); ++shard) observers_.emplace_back(*this, shard);
  }

  ShardObserver& OfShard(uint32_t shard) override { return observers_[shard]; }
  void OnNccl(uint32_t shard, const NcclMatch& match) { observers_[shard].OnNccl(match); }

  // The samples are taken in order of time.
  void Exchange() override {
    exits_.Exchange();
    std::vector<ExitSamples::Exit> exits;
    exits_.Receive(0, [&](const ExitSamples::Exit& exit) { exits.push_back(exit); });
    std::ranges::stable_sort(exits, {}, &ExitSamples::Exit::first_domain_ns);
    for (const ExitSamples::Exit& exit : exits) evidence_.exits_.Add(exit);
  }

 private:
  class alignas(64) Observer final : public ShardObserver {
   public:
    Observer(Collector& all, uint32_t shard)
        : all_(all), shard_(shard), own_(all.evidence_.shards_[shard]) {}

    void OnMessage(const MessageEnd& send, const MessageEnd& receive) override {
      const uint32_t from = all_.domain_of_track_[send.call.track];
      const uint32_t to = all_.domain_of_track_[receive.call.track];
      if (from != to && receive.HasTime()) own_.messages.Add({from, to, send.ticks, receive.ticks});
    }

    void OnCollective(std::span<const CollectivePart> parts, bool /*is_whole*/) override {
      const Catalog& catalog = all_.job_.run.catalog;
      const FunctionInfo& function = catalog.InfoAt(parts.front().site);
      const DataFlow flow = FlowOf(function);
      const Catalog::Communicator& communicator = catalog.communicator(parts.front().communicator);
      // In an intercommunicator a rank need not wait for its own group. Where there are several
      // worlds, two communicators that span them may share a key.
      if (flow == DataFlow::kUnknown || (flow != DataFlow::kRooted && communicator.inter) ||
          (all_.has_spawned_ && !communicator.origin.empty())) {
        return;
      }
      for (const CollectivePart& part : parts) {
        // DDP posts all of its collectives, and waits for them later.
        const bool has_exit = part.is_blocking || (function.is_of_torch && part.call.site != 0);
        if (!has_exit || part.failed || catalog.InfoAt(part.site).collective != function.collective)
          continue;
        const uint32_t domain = all_.domain_of_track_[part.entry_track];
        if (flow == DataFlow::kBarrier || part.gives)
          Keep(entries_, {part.entry_ticks, domain}, std::greater());
        if (flow == DataFlow::kBarrier || part.gets)
          Keep(exits_, {part.exit_ticks, domain, CollectiveEvent::Kind::kExit}, std::less());
      }
      Close(flow != DataFlow::kRooted);
    }

    // Only kernels give bounds: NCCL's calls return before any data has moved.
    void OnNccl(const NcclMatch& match) {
      using enum NcclFunction;
      const NcclFunction function = match.parts.front().operation.function;
      const bool all_to_all = function == kAllReduce || function == kAllGather ||
                              function == kReduceScatter || function == kAllToAll;
      for (const NcclPart& part : match.parts) {
        const NcclOperation& own = part.operation;
        if (!own.has_kernel || own.bytes == 0) continue;
        const uint32_t domain = all_.domain_of_rank_[part.rank];
        const bool root = own.member_plus_one != 0 && own.member_plus_one == own.peer_plus_one;
        const bool spreads = function == kBroadcast || function == kScatter;
        const bool gathers = function == kReduce || function == kGather;
        if (all_to_all || own.function == kSend || gathers || (spreads && root))
          Keep(entries_, {own.begin_ticks, domain}, std::greater());
        if (all_to_all || own.function == kReceive || spreads || (gathers && root))
          Keep(exits_, {own.end_ticks, domain, CollectiveEvent::Kind::kExit}, std::less());
      }
      Close(all_to_all);
    }

   private:
    // Keeps one for each domain, in order of domain.
    template <typename Better>
    static void Keep(std::vector<CollectiveEvent>& kept, const CollectiveEvent& event,
                     Better better) {
      const auto at = std::ranges::lower_bound(kept, event.domain, {}, &CollectiveEvent::domain);
      if (at == kept.end() || at->domain != event.domain) {
        kept.insert(at, event);
      } else if (better(static_cast<int64_t>(event.ticks - at->ticks), 0)) {
        *at = event;
      }
    }

    void Close(bool all_wait_for_all) {
      if (!entries_.empty() && !exits_.empty()) {
        exits_.back().kind = CollectiveEvent::Kind::kLastExit;
        for (const CollectiveEvent& entry : entries_) own_.collectives.Add(entry);
        for (const CollectiveEvent& exit : exits_) own_.collectives.Add(exit);
        if (all_wait_for_all && entries_.size() == exits_.size() && exits_.front().domain == 0)
          SendExits();
      }
      entries_.clear();
      exits_.clear();
    }

    void SendExits() {
      const auto time = [&](const CollectiveEvent& exit) {
        return all_.evidence_.domains_[exit.domain].scale.Time(exit.ticks);
      };
      for (const CollectiveEvent& exit : std::span(exits_).subspan(1))
        all_.exits_.Outbox(shard_, 0).push_back({{exit.domain, time(exit)}, time(exits_.front())});
    }

    Collector& all_;
    uint32_t shard_;
    Shard& own_;
    std::vector<CollectiveEvent> entries_;  // Each domain's last, of the ranks that give data.
    std::vector<CollectiveEvent> exits_;    // Each domain's first, of the ranks that get data.
  };

  const Job& job_;
  ClockEvidence& evidence_;
  const bool has_spawned_;
  std::vector<uint32_t> domain_of_rank_;
  std::vector<uint32_t> domain_of_track_;
  Shuffle<ExitSamples::Exit> exits_;
  std::deque<Observer> observers_;
};

ClockEvidence::ClockEvidence(const Job& job, const std::vector<Domain>& domains)
    : domains_(domains), exits_(domains.size()) {
  constexpr std::string_view kStage = "aligning clocks";
  const ListStore store(job.shards());
  shards_.assign(job.shards(), {ScratchList<Crossing>(store), ScratchList<CollectiveEvent>(store)});
  Collector collector(job, *this);
  // What it finds damaged is found again, and reported, by the pass that the command makes.
  Sweep(job, kStage, {&collector});
  job.executor.Begin(kStage, job.run.ActivityBytes());
  MatchNccl(job, ReadNcclLog(job), std::bind_front(&Collector::OnNccl, &collector),
            [&] { collector.Exchange(); });
}

void ClockEvidence::Read(uint32_t shard,
                         const std::function<void(Reach, std::span<const Bound>)>& take) const {
  constexpr size_t kBatchBounds = 1024;
  const auto moment = [&](uint32_t domain, uint64_t ticks) {
    return Moment{domain, domains_[domain].scale.Time(ticks)};
  };
  std::vector<Bound> bounds;
  const auto pass_on = [&](Reach reach) {
    take(reach, bounds);
    bounds.clear();
  };
  for (const Crossing& message : shards_[shard].messages.Forwards()) {
    bounds.push_back(
        {moment(message.from, message.sent_ticks), moment(message.to, message.received_ticks)});
    if (bounds.size() == kBatchBounds) pass_on(Reach::kPair);
  }
  pass_on(Reach::kPair);
  std::vector<Moment> entries;
  std::vector<Moment> exits;
  for (const CollectiveEvent& event : shards_[shard].collectives.Forwards()) {
    (event.kind == CollectiveEvent::Kind::kEntry ? entries : exits)
        .push_back(moment(event.domain, event.ticks));
    if (event.kind != CollectiveEvent::Kind::kLastExit) continue;
    AddBounds(entries, exits, bounds);
    pass_on(std::max(entries.size(), exits.size()) <= 2 ? Reach::kPair : Reach::kMany);
    entries.clear();
    exits.clear();
  }
}

}  // namespace libprof
