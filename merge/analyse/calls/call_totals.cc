#include "merge/analyse/calls/call_totals.h"

#include "merge/analyse/calls/last_seen.h"
#include "merge/analyse/calls/masters.h"
#include "merge/analyse/calls/object_leaks.h"
#include "merge/analyse/calls/traffic.h"
#include "merge/match/poll_loop.h"
#include "merge/read/definitions.h"

namespace libprof {
namespace {

struct RankCalls {
  uint32_t rank = 0;
  std::vector<SiteTotal> sites;
  std::optional<int64_t> wall_ns;
  LastSeen last_seen;
  RecentCalls recent;
  std::vector<ObjectLeak> object_leaks;
  bool answers_on_demand = false;
  int64_t between_polls_ns = 0;
  // Of a training job's set-up: all of it, the part in calls, and that in any but MPI's start.
  int64_t set_up_ns = 0;
  int64_t set_up_calls_ns = 0;
  int64_t set_up_work_ns = 0;
};
LIBPROF_PACK(RankCalls, rank, sites, wall_ns, last_seen, recent, object_leaks, answers_on_demand,
             between_polls_ns, set_up_ns, set_up_calls_ns, set_up_work_ns)

struct ShardCalls {
  std::vector<RankCalls> ranks;
  TrafficCounter::Counts traffic;
  MessageTotals messages;
  int64_t end_ns = 0;
};
LIBPROF_PACK(ShardCalls, ranks, traffic, messages, end_ns)

void MergeMessages(const MessageTotals& own, MessageTotals& all) {
  all.matched += own.matched;
  all.unmatched_sends += own.unmatched_sends;
  all.unmatched_receives += own.unmatched_receives;
  all.cut_off += own.cut_off;
  all.backwards += own.backwards;
  all.unmatched_wildcards += own.unmatched_wildcards;
  all.matrix.insert(all.matrix.end(), own.matrix.begin(), own.matrix.end());
}

// Two shards may each have a part of one cell.
void SortMatrix(std::vector<MessageTotals::Traffic>& matrix) {
  const auto key = [](const MessageTotals::Traffic& cell) { return std::pair(cell.from, cell.to); };
  std::ranges::sort(matrix, {}, key);
  size_t kept = 0;
  for (const MessageTotals::Traffic& cell : matrix) {
    if (kept == 0 || key(matrix[kept - 1]) != key(cell)) {
      matrix[kept++] = cell;
    } else {
      matrix[kept - 1].count += cell.count;
      matrix[kept - 1].bytes += cell.bytes;
    }
  }
  matrix.resize(kept);
}

// The time outside MPI in polls that found nothing, and from there to the next slice.
int64_t BetweenPollsNs(const SliceRange& slices, const Run& run) {
  const SliceBatch& batch = slices.batch;
  int64_t ns = 0;
  for (size_t at = slices.first; at < slices.last; ++at) {
    const std::optional<EmptyPolls> polls =
        EmptyPolls::Of(batch[at], run.ranks[slices.rank], run.catalog);
    if (!polls) continue;
    AddTime(ns, polls->outside_ns);
    if (at + 1 < batch.size) AddTime(ns, batch.begin_ns[at + 1] - batch.end_ns[at]);
  }
  return ns;
}

void SumByFunction(const Run& run, const Scope& scope, const SiteTotals& totals, Summary& summary) {
  const Catalog& catalog = run.catalog;
  std::vector<Summary::Call>& calls = summary.calls;
  for (const std::string& function : catalog.functions()) calls.push_back({function});
  for (uint32_t index = 0; index < run.ranks.size(); ++index) {
    Summary::Rank& rank = summary.ranks[index];
    for (size_t at = 0; at < totals[index].size(); ++at) {
      const SiteTotal& total = totals[index][at];
      const uint32_t site = run.ranks[index].sites[at];
      AddTime(rank.mpi_ns, total.time_ns);
      if (catalog.InfoAt(site).IsStartup()) AddTime(rank.startup_ns, total.time_ns);
      if (!scope.Shows(index)) continue;
      Summary::Call& call = calls[catalog.site(site).function];
      if (!catalog.site(site).awaits) call.count += total.count;
      if (catalog.site(site).device_memory) call.device_count += total.count;
      AddTime(call.time_ns, total.time_ns);
    }
  }
  std::erase_if(calls, [](const Summary::Call& call) { return call.count == 0; });
  std::ranges::sort(calls, {}, [](const Summary::Call& call) {
    return std::pair<int64_t, const std::string&>(-call.time_ns, call.name);
  });
}

}  // namespace

class CallTotals::Shard final : public ShardObserver {
 public:
  Shard(const Run& run, const Scope& scope, const std::vector<uint32_t>& ranks, Tracks& tracks)
      : run_(run),
        scope_(scope),
        indices_(ranks),
        tracks_(tracks),
        replies_(ranks.size()),
        traffic_(run) {
    for (const uint32_t rank : ranks) {
      found_.ranks.push_back({rank, std::vector<SiteTotal>(run.ranks[rank].sites.size())});
      leak_finders_.emplace_back(run.ranks[rank], run.catalog);
      has_polls_.push_back(HasPolls(run.ranks[rank], run.catalog));
    }
  }

  void OnSlices(const SliceRange& slices) override {
    const uint32_t local = RankTrace::IndexIn(indices_, slices.rank);
    RankCalls& rank = found_.ranks[local];
    ObjectLeakFinder& leak_finder = leak_finders_[local];
    const SliceBatch& batch = slices.batch;
    Track track = tracks_[slices.track];
    int64_t earliest_ns = kNeverNs;
    uint32_t& last_site = last_sites_.try_emplace(slices.track, kNoSite).first.value();
    if (slices.first == 0 && batch.resumption) last_site = kNoSite;
    for (size_t at = slices.first; at < slices.last; ++at) {
      const Slice slice = batch[at];
      earliest_ns = std::min(earliest_ns, slice.begin_ns);
      track.end_ns = std::max(track.end_ns, slice.end_ns);
      leak_finder.Add(slice);
      if (slice.kind == EventKind::kCall) [[likely]] {
        AddCall(slice, rank, track);
        Visit(slice.shape().site_index, rank, last_site);
        replies_[local].Add(slice, run_.catalog);
      } else {
        AddOther(slice, rank, track);
        for (const Polls& polls : slice.polls) Visit(polls.shape->site_index, rank, last_site);
      }
    }
    track.begin_ns = std::min(track.begin_ns, earliest_ns);
    track.reach_back_ns = std::max(track.reach_back_ns, batch.chunk_begin_ns - earliest_ns);
    found_.end_ns = std::max(found_.end_ns, track.end_ns);
    tracks_[slices.track] = track;
    if (has_polls_[local]) AddTime(rank.between_polls_ns, BetweenPollsNs(slices, run_));
    NoteLatest(slices, rank);
  }

  void OnMessage(const MessageEnd& send, const MessageEnd& receive) override {
    if (!Counts(send, receive.HasTime() ? receive : send)) return;
    ++found_.messages.matched;
    if (receive.HasTime() && receive.time_ns < send.time_ns) ++found_.messages.backwards;
    // The size of a send is not known if its type was freed while it ran.
    AddTraffic(send.channel, send.bytes != 0 || !receive.HasTime() ? send.bytes : receive.bytes);
  }

  void OnUnmatched(Side side, const MessageEnd& end) override {
    MessageTotals& messages = found_.messages;
    if (!Counts(end, end)) return;
    const std::optional<uint32_t> peer =
        run_.Find(side == Side::kSend ? end.channel.to : end.channel.from);
    if (run_.ranks[run_.tracks[end.call.track].rank].dropped ||
        (peer && run_.ranks[*peer].dropped)) {
      ++messages.cut_off;
    } else {
      ++(side == Side::kSend ? messages.unmatched_sends : messages.unmatched_receives);
    }
    if (end.channel.IsWildcard()) ++messages.unmatched_wildcards;
    // A sender with no trace is known by what arrived from it.
    if ((side == Side::kSend || (end.HasTime() && !run_.Find(end.channel.from))) &&
        end.channel.from >= 0 && end.channel.to >= 0)
      AddTraffic(end.channel, end.bytes);
  }

  ShardCalls Finish() {
    for (size_t at = 0; at < indices_.size(); ++at) {
      found_.ranks[at].object_leaks = leak_finders_[at].Finish();
      found_.ranks[at].answers_on_demand = replies_[at].AnswersOnDemand();
      FinishRank(found_.ranks[at]);
    }
    for (const auto& [pair, traffic] : matrix_) found_.messages.matrix.push_back(traffic);
    found_.traffic = traffic_.counts();
    return std::move(found_);
  }

 private:
  static constexpr uint32_t kNoSite = ~uint32_t{0};

  // A message counts with either of its ends.
  bool Counts(const MessageEnd& one, const MessageEnd& other) const {
    const auto counts = [&](const MessageEnd& end) {
      return scope_.Counts(run_.tracks[end.call.track].rank, end.time_ns, end.time_ns);
    };
    return counts(one) || counts(other);
  }

  // Those of all ranks, since the ranks that are shown are compared with the others.
  bool IsInTime(uint32_t rank, const Slice& slice) const {
    return !scope_.narrows_time() || scope_.Counted(rank).Touches(slice.begin_ns, slice.end_ns);
  }

  static void Visit(uint32_t site_index, RankCalls& rank, uint32_t& last_site) {
    SiteTotal& total = rank.sites[site_index];
    ++total.visits;
    if (last_site != kNoSite) total.NoteArrival(last_site);
    last_site = site_index;
  }

  void AddCall(const Slice& slice, RankCalls& rank, Track& track) {
    const DefinedShape& shape = slice.shape();
    const int64_t ns = scope_.PartOf(slice.OwnNs(), rank.rank, slice.begin_ns, slice.end_ns);
    if (IsInTime(rank.rank, slice)) [[likely]] {
      SiteTotal& total = rank.sites[shape.site_index];
      total.Add(ns, scope_.Shows(rank.rank) ? traffic_.Add(rank.rank, slice, ns) : 0);
      total.shortest_ns = std::min(total.shortest_ns, ns);
      total.longest_ns = std::max(total.longest_ns, ns);
    }
    if (slice.begin_ns < scope_.set_up_end_ns()) [[unlikely]] {
      const int64_t early_ns = std::min(ns, scope_.set_up_end_ns() - slice.begin_ns);
      AddTime(rank.set_up_calls_ns, early_ns);
      if (shape.action != Action::kStartup) AddTime(rank.set_up_work_ns, early_ns);
    }
    if (shape.action != Action::kStartup) [[likely]] {
      ++track.calls;
      AddTime(track.busy_ns, ns);
    } else if (run_.catalog.InfoAt(shape.site).effect == Effect::kEndsMpi) {
      track.finalizes_ns = slice.begin_ns;
      track.finalized_ns = slice.end_ns;
    } else if (!track.started_ns) {
      track.started_ns = slice.end_ns;
    }
  }

  void AddOther(const Slice& slice, RankCalls& rank, Track& track) {
    for (const Polls& polls : IsInTime(rank.rank, slice) ? slice.polls : std::span<const Polls>()) {
      const int64_t ns = scope_.PartOf(run_.ranks[rank.rank].scale.Length(polls.ticks), rank.rank,
                                       slice.begin_ns, slice.end_ns);
      rank.sites[polls.shape->site_index].Add({polls.calls, 0, ns});
      AddTime(track.busy_ns, ns);
    }
    if (slice.kind == EventKind::kContinued &&
        scope_.Counts(rank.rank, slice.begin_ns, slice.end_ns))
      traffic_.Add(rank.rank, slice, 0);
    // A call that was the very last thing to happen must still be wide enough to see.
    if (slice.kind == EventKind::kUnfinished)
      found_.end_ns = std::max(found_.end_ns, slice.end_ns + slice.end_ns / 50);
  }

  void NoteLatest(const SliceRange& slices, RankCalls& rank) const {
    const auto is_call = [&](size_t at) {
      return slices.batch.kinds[at] == EventKind::kCall ||
             slices.batch.kinds[at] == EventKind::kUnfinished;
    };
    RecentCalls& recent = rank.recent;
    size_t first = slices.last;
    for (size_t calls = 0; first > slices.first && calls < recent.calls.size();)
      calls += is_call(--first) ? 1 : 0;
    for (size_t at = first; at < slices.last; ++at) {
      if (!is_call(at)) continue;
      const Slice slice = slices.batch[at];
      recent.calls.at(recent.count++ % recent.calls.size()) = {
          slice.shape().site, slice.kind == EventKind::kUnfinished, slice.begin_ns};
    }
    if (run_.ranks[rank.rank].finished) return;
    for (size_t at = slices.first; at < slices.last; ++at)
      NoteLastSeen(slices.batch[at], run_.catalog, rank.last_seen);
  }

  void AddTraffic(const Channel& channel, uint64_t bytes) {
    const uint64_t key =
        static_cast<uint64_t>(channel.from) << 32 | static_cast<uint32_t>(channel.to);
    auto cell = matrix_.find(key);
    if (cell == matrix_.end()) [[unlikely]]
      cell = matrix_.emplace(key, MessageTotals::Traffic{channel.from, channel.to}).first;
    ++cell.value().count;
    cell.value().bytes += bytes;
  }

  void FinishRank(RankCalls& rank) {
    const RankTrace& trace = run_.ranks[rank.rank];
    Track all;
    for (const uint32_t track : tracks_.OfRank(rank.rank)) {
      all.Cover(tracks_[track].begin_ns, tracks_[track].end_ns);
      tracks_.NoteGrowth(track);
    }
    if (trace.dropped && !scope_.is_users_part()) {
      ReadContext context(run_.catalog);
      for (const auto& [site, total] : DroppedCalls(trace, context)) {
        rank.sites[RankTrace::IndexIn(trace.sites, site)].Add(
            {total.count, 0, trace.scale.Length(total.time)});
      }
      if (trace.dropped->calls != 0)
        all.Cover(trace.scale.Time(trace.dropped->begin_ticks),
                  trace.scale.Time(trace.dropped->end_ticks));
    }
    if (all.IsEmpty()) return;
    rank.wall_ns = scope_.Counted(rank.rank).Overlap(all.begin_ns, all.end_ns);
    rank.set_up_ns = scope_.Counted(rank.rank).Overlap(
        all.begin_ns, std::clamp(scope_.set_up_end_ns(), all.begin_ns, all.end_ns));
  }

  const Run& run_;
  const Scope& scope_;
  const std::vector<uint32_t>& indices_;  // Of its ranks.
  Tracks& tracks_;
  ShardCalls found_;
  std::vector<ObjectLeakFinder> leak_finders_;
  std::vector<ReplyCounter> replies_;
  std::vector<bool> has_polls_;
  tsl::robin_map<uint32_t, uint32_t, Scatter> last_sites_;  // By track.
  TrafficCounter traffic_;
  tsl::robin_map<uint64_t, MessageTotals::Traffic, Scatter> matrix_;
};

CallTotals::CallTotals(const Job& job, const Scope& scope, Tracks& tracks)
    : job_(job), scope_(scope), tracks_(tracks), shards_(job.shards()) {}

CallTotals::~CallTotals() = default;

ShardObserver& CallTotals::OfShard(uint32_t shard) {
  return *(shards_[shard] =
               std::make_unique<Shard>(job_.run, scope_, job_.sharding.ranks[shard], tracks_));
}

SiteTotals CallTotals::Finish(Summary& summary) {
  const Run& run = job_.run;
  SiteTotals totals(run.ranks.size());
  summary.ranks.resize(run.ranks.size());
  summary.last_seen.resize(run.ranks.size());
  summary.recent_calls.resize(run.ranks.size());
  TrafficCounter traffic(run);
  std::map<uint32_t, ObjectLeak> object_leaks;
  std::vector<RankRole> roles(run.ranks.size());
  job_.ReduceShards(
      [&](uint32_t shard) { return std::exchange(shards_[shard], nullptr)->Finish(); },
      [&](ShardCalls share) {
        for (RankCalls& own : share.ranks) {
          const RankTrace& trace = run.ranks[own.rank];
          summary.ranks[own.rank] = {trace.process.rank, trace.process.host, trace.child_of,
                                     own.wall_ns};
          summary.ranks[own.rank].startup_ns = own.set_up_work_ns;
          summary.ranks[own.rank].set_up_ns =
              std::max<int64_t>(own.set_up_ns - own.set_up_calls_ns, 0);
          summary.last_seen[own.rank] = own.last_seen;
          summary.recent_calls[own.rank] = own.recent;
          totals[own.rank] = std::move(own.sites);
          roles[own.rank] = {own.answers_on_demand, -own.between_polls_ns};
          MergeObjectLeaks(own.rank, own.object_leaks, object_leaks);
        }
        traffic.Merge(share.traffic);
        MergeMessages(share.messages, summary.messages);
        summary.calls_end_ns = std::max(summary.calls_end_ns, share.end_ns);
      });
  if (!job_.executor.leads()) return totals;
  SortMatrix(summary.messages.matrix);
  SumByFunction(run, scope_, totals, summary);
  for (size_t at = 0; at < roles.size(); ++at) {
    const Summary::Rank& rank = summary.ranks[at];
    roles[at].run_ns = rank.WorkingNs();
    roles[at].work_ns += rank.WorkingNs() - rank.WorkingMpiNs();
  }
  Analysis& analysis = summary.analysis;
  analysis.masters = FindMasters(run, roles, summary.messages);
  analysis.is_on_demand = !analysis.masters.empty() && roles[analysis.masters[0]].answers_on_demand;
  analysis.data = traffic.Finish();
  summary.first_to_stop = FindFirstToStop(run, summary.last_seen);
  for (auto& [site, leak] : object_leaks) summary.object_leaks.push_back(std::move(leak));
  std::ranges::stable_sort(summary.object_leaks, std::greater(), &ObjectLeak::count);
  return totals;
}

}  // namespace libprof
