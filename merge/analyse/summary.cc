#include "merge/analyse/summary.h"

#include <limits>

#include "merge/match/sweep.h"

namespace libprof {
namespace {

// Saturates, so that a forged trace gives a wrong total and no undefined behaviour.
void AddTime(int64_t& total_ns, int64_t ns) {
  if (__builtin_add_overflow(total_ns, ns, &total_ns)) {
    total_ns = std::numeric_limits<int64_t>::max();
  }
}

class Totals final : public RunObserver {
 public:
  Totals(const Run& run, const Catalog& catalog, Summary& summary)
      : run_(run), catalog_(catalog), summary_(summary), spans_(run.ranks.size()) {
    for (const RankTrace& rank : run.ranks) {
      summary.ranks.push_back({.rank = rank.process.rank, .host = rank.process.host});
    }
  }

  void OnEvent(uint32_t rank, const RunEvent& event) override {
    Span& span = spans_[rank];
    span.begin_ns = std::min(span.begin_ns, event.begin_ns);
    span.end_ns = std::max(span.end_ns, event.end_ns);
    const TickScale& scale = run_.ranks[rank].scale;
    for (const PollCount& polls : event.polls) {
      AddCalls(rank, static_cast<uint32_t>(polls.shape), polls.calls, scale.Length(polls.ticks));
    }
    if (event.kind != Event::Kind::kCall) return;
    const Shape& shape = event.steps[0].shape;
    const int64_t ns =
        std::max<int64_t>(0, event.end_ns - event.begin_ns - scale.Length(event.inner_ticks));
    AddCalls(rank, shape.site, 1, ns);
    if (shape.action == Action::kStartup) AddTime(summary_.ranks[rank].startup_ns, ns);
  }

  void OnMessage(const MessageEnd& send, const MessageEnd& receive) override {
    ++summary_.messages.matched;
    if (receive.time_ns && receive.time_ns < send.time_ns) ++summary_.messages.backwards;
    // The size of a send is not known if its type was freed while it ran.
    AddTraffic(send.bytes != 0 || !receive.time_ns ? send : receive);
  }

  void OnUnmatched(Side side, const MessageEnd& end) override {
    Summary::Messages& messages = summary_.messages;
    ++(side == Side::kSend ? messages.unmatched_sends : messages.unmatched_receives);
    // A sender with no trace is known by what arrived from it.
    if (side == Side::kSend || (end.time_ns && !run_.Find(end.channel.from))) AddTraffic(end);
  }

  void Finish() {
    for (size_t i = 0; i < spans_.size(); ++i) {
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
  }

 private:
  struct Span {
    int64_t begin_ns = std::numeric_limits<int64_t>::max();
    int64_t end_ns = std::numeric_limits<int64_t>::min();
  };

  void AddCalls(uint32_t rank, uint32_t site, uint64_t count, int64_t ns) {
    const uint32_t function = catalog_.site(site).function;
    if (function >= calls_.size()) calls_.resize(function + 1);
    calls_[function].count += count;
    AddTime(calls_[function].time_ns, ns);
    AddTime(summary_.ranks[rank].mpi_ns, ns);
  }

  void AddTraffic(const MessageEnd& end) {
    const Channel& channel = end.channel;
    if (channel.from < 0 || channel.to < 0) return;
    Summary::Traffic& traffic = traffic_[{channel.from, channel.to}];
    traffic = {channel.from, channel.to, traffic.count + 1, traffic.bytes + end.bytes};
  }

  const Run& run_;
  const Catalog& catalog_;
  Summary& summary_;
  std::vector<Span> spans_;
  std::vector<Summary::Call> calls_;  // By function.
  std::map<std::pair<int32_t, int32_t>, Summary::Traffic> traffic_;
};

}  // namespace

Summary Summarise(const Run& run, ReadContext& context) {
  Summary summary;
  Totals totals(run, context.catalog, summary);
  Sweep(run, context, totals);
  totals.Finish();

  summary.warnings = run.warnings;
  summary.warnings.insert(summary.warnings.end(), context.warnings.begin(), context.warnings.end());
  if (!summary.calls.empty() && std::ranges::all_of(summary.ranks, [](const Summary::Rank& rank) {
        return rank.mpi_ns == rank.startup_ns;
      })) {
    summary.warnings.emplace_back(
        "no call was seen between the start of MPI and its end. If the program makes some, they "
        "reach MPI past the preload: "
        "load MPI without RTLD_DEEPBIND, and look its functions up in the global scope.");
  }
  uint64_t lost = context.lost_calls;
  for (const RankTrace& rank : run.ranks) lost += rank.lost_calls;
  if (std::ranges::none_of(run.ranks, &RankTrace::tail_unknown)) summary.lost_events = lost;
  summary.complete = run.missing_ranks.empty() && lost == 0 &&
                     std::ranges::all_of(run.ranks, &RankTrace::finished);
  return summary;
}

}  // namespace libprof
