#include "merge/analyse/summary.h"

#include <limits>

#include "merge/analyse/tally.h"
#include "merge/match/sweep.h"

namespace libprof {
namespace {

class CallAdder final : public RunObserver {
 public:
  CallAdder(const Run& run, Catalog& catalog, Analyser& analyser, RunObserver* also,
            Summary& summary)
      : run_(run),
        catalog_(catalog),
        analyser_(analyser),
        also_(also),
        summary_(summary),
        spans_(run.ranks.size()),
        last_seen_(run, catalog) {
    for (const RankTrace& rank : run.ranks) {
      summary.ranks.push_back(
          {.rank = rank.process.rank, .host = rank.process.host, .child_of = rank.child_of});
    }
  }

  void OnEvent(uint32_t rank, const RunEvent& event) override {
    if (also_ != nullptr) also_->OnEvent(rank, event);
    analyser_.OnEvent(rank, event);
    last_seen_.OnEvent(rank, event);
    spans_[rank].Cover(event.begin_ns, event.end_ns);
    const TickScale& scale = run_.ranks[rank].scale;
    for (const PollCount& polls : event.polls) {
      AddTotal(rank, static_cast<uint32_t>(polls.shape), polls.calls, scale.Length(polls.ticks));
    }
    if (event.kind != Event::Kind::kCall) return;
    const Shape& shape = event.steps[0].shape;
    const int64_t ns = event.end_ns - event.begin_ns - event.inner_ns;
    AddCalls(rank, shape.site, 1, ns);
    if (shape.action == Action::kStartup) AddTime(summary_.ranks[rank].startup_ns, ns);
  }

  void OnMessage(const MessageEnd& send, const MessageEnd& receive) override {
    if (also_ != nullptr) also_->OnMessage(send, receive);
    analyser_.dependencies().messages().OnMessage(send, receive);
    ++summary_.messages.matched;
    if (receive.time_ns && receive.time_ns < send.time_ns) ++summary_.messages.backwards;
    // The size of a send is not known if its type was freed while it ran.
    AddTraffic(send.bytes != 0 || !receive.time_ns ? send : receive);
  }

  void OnUnmatched(Side side, const MessageEnd& end) override {
    if (also_ != nullptr) also_->OnUnmatched(side, end);
    analyser_.dependencies().messages().OnUnmatched(side, end);
    Summary::Messages& messages = summary_.messages;
    ++(side == Side::kSend ? messages.unmatched_sends : messages.unmatched_receives);
    // A sender with no trace is known by what arrived from it.
    if (side == Side::kSend || (end.time_ns && !run_.Find(end.channel.from))) AddTraffic(end);
  }

  const LastSeen& last_seen() const { return last_seen_; }

  void Finish() {
    for (uint32_t i = 0; i < spans_.size(); ++i) {
      if (const std::optional<Dropped>& dropped = run_.ranks[i].dropped) AddDropped(i, *dropped);
      const Span& span = spans_[i];
      if (span.begin_ns <= span.end_ns) summary_.ranks[i].wall_ns = span.end_ns - span.begin_ns;
    }
    for (size_t function = 0; function < calls_.size(); ++function) {
      calls_[function].name = catalog_.functions()[function];
      if (calls_[function].count != 0) summary_.calls.push_back(calls_[function]);
    }
    std::ranges::sort(summary_.calls, {}, [](const Summary::Call& call) {
      return std::pair<int64_t, const std::string&>(-call.time_ns, call.name);
    });
    for (const auto& [pair, traffic] : traffic_) summary_.messages.matrix.push_back(traffic);
    std::ranges::sort(summary_.messages.matrix, {},
                      [](const Summary::Traffic& cell) { return std::pair(cell.from, cell.to); });
  }

 private:
  struct Span {
    int64_t begin_ns = std::numeric_limits<int64_t>::max();
    int64_t end_ns = std::numeric_limits<int64_t>::min();

    void Cover(int64_t from_ns, int64_t to_ns) {
      begin_ns = std::min(begin_ns, from_ns);
      end_ns = std::max(end_ns, to_ns);
    }
  };

  void AddCalls(uint32_t rank, uint32_t site, uint64_t count, int64_t ns) {
    const uint32_t function = catalog_.site(site).function;
    if (function >= calls_.size()) calls_.resize(function + 1);
    calls_[function].count += count;
    if (catalog_.site(site).device_memory) calls_[function].device_count += count;
    AddTime(calls_[function].time_ns, ns);
    AddTime(summary_.ranks[rank].mpi_ns, ns);
  }

  void AddTotal(uint32_t rank, uint32_t site, uint64_t count, int64_t ns) {
    AddCalls(rank, site, count, ns);
    analyser_.AddCalls(rank, site, count, ns);
  }

  void AddDropped(uint32_t rank, const Dropped& dropped) {
    const TickScale& scale = run_.ranks[rank].scale;
    for (const auto& [key, total] : dropped.totals) {
      if (key.kind != ActivityKind::kNone) continue;
      const int64_t ns = scale.Length(total.time);
      AddTotal(rank,
               catalog_.InternSite({.function = catalog_.InternFunction(key.name),
                                    .device_memory = key.special_memory}),
               total.count, ns);
      if (IsStartup(key.name)) AddTime(summary_.ranks[rank].startup_ns, ns);
      spans_[rank].Cover(scale.Time(dropped.begin_ticks), scale.Time(dropped.end_ticks));
    }
  }

  void AddTraffic(const MessageEnd& end) {
    const Channel& channel = end.channel;
    if (channel.from < 0 || channel.to < 0) return;
    Summary::Traffic& traffic =
        traffic_[static_cast<uint64_t>(channel.from) << 32 | static_cast<uint32_t>(channel.to)];
    traffic = {channel.from, channel.to, traffic.count + 1, traffic.bytes + end.bytes};
  }

  const Run& run_;
  Catalog& catalog_;
  Analyser& analyser_;
  RunObserver* also_;
  Summary& summary_;
  std::vector<Span> spans_;
  LastSeen last_seen_;
  std::vector<Summary::Call> calls_;  // By function.
  tsl::robin_map<uint64_t, Summary::Traffic, Scatter> traffic_;
};

}  // namespace

Summary Summarise(const Run& run, ReadContext& context, SourceNames& names,
                  const AnalysisOptions& options, RunObserver* also) {
  Summary summary;
  Analyser analyser(run, context, names);
  CallAdder totals(run, context.catalog, analyser, also, summary);
  Sweep(run, context, totals);
  totals.Finish();
  summary.activities = SummariseActivities(run, context, analyser.dependencies());
  std::vector<std::optional<WorkingTime>> working;
  for (const Summary::Rank& rank : summary.ranks) {
    working.push_back(rank.wall_ns ? std::optional(WorkingTime{*rank.wall_ns - rank.startup_ns,
                                                               rank.mpi_ns - rank.startup_ns})
                                   : std::nullopt);
  }
  summary.analysis = analyser.Finish(working, options);
  for (size_t i = 0; i < run.ranks.size(); ++i) {
    if (!run.ranks[i].process.UsesMpi()) summary.ranks[i].wall_ns = summary.activities.spans_ns[i];
  }

  summary.warnings = run.warnings;
  summary.warnings.insert(summary.warnings.end(), context.warnings.begin(), context.warnings.end());
  // A job may use MPI only to start, and NCCL for all else.
  if (!summary.calls.empty() && !summary.activities.HasAny() &&
      std::ranges::none_of(run.ranks, &RankTrace::paused_calls) &&
      std::ranges::all_of(summary.ranks, [](const Summary::Rank& rank) {
        return rank.mpi_ns == rank.startup_ns;
      })) {
    summary.warnings.emplace_back(
        "no call was seen between the start of MPI and its end. If the program makes some, they "
        "reach MPI past the preload: "
        "load MPI without RTLD_DEEPBIND, and look its functions up in the global scope.");
  }
  totals.last_seen().AddWarning(summary.warnings);
  names.Finish(summary.warnings);
  summary.first_to_stop = totals.last_seen().FirstToStop();
  uint64_t lost = context.lost_events;
  bool countable = true;
  for (const RankTrace& rank : run.ranks) {
    lost += rank.lost_calls + rank.activities.lost;
    countable = countable && !rank.tail_unknown;
    if (const std::optional<GpuStatus>& gpu = rank.activities.gpu) {
      lost += gpu->dropped + gpu->untimed;
      countable = countable && gpu->ended && gpu->gap_reason.empty();
    }
  }
  if (countable) summary.lost_events = lost;
  summary.complete = run.missing_ranks.empty() && lost == 0 && countable &&
                     std::ranges::all_of(run.ranks, &RankTrace::finished);
  return summary;
}

}  // namespace libprof
