#include "merge/analyse/waits/replay.h"

#include <bit>
#include <numeric>

#include "merge/analyse/tally.h"
#include "merge/analyse/waits/blame.h"
#include "merge/base/scatter.h"

namespace libprof {
namespace {

using Kind = CodePlace::Kind;

constexpr size_t kHistoryEntries = size_t{1} << 20;  // Of all lanes together.
constexpr size_t kMaxKeptShares = 4;

// When a lane last met all members of some communicators, the latest first.
class Meetings {
 public:
  void Note(uint32_t group, int64_t at_ns) {
    size_t at = 0;
    while (at + 1 < latest_.size() && latest_[at].group != group) ++at;
    for (; at > 0; --at) latest_[at] = latest_[at - 1];
    latest_.front() = {group, at_ns};
  }

  // Of one that is being settled, the latecomer knows before the others do.
  int64_t LastWith(const Meetings& other) const {
    int64_t last_ns = kLongAgoNs;
    for (const Meeting& own : latest_) {
      if (own.at_ns <= last_ns) break;
      for (const Meeting& theirs : other.latest_) {
        if (theirs.group == own.group)
          last_ns = std::max(last_ns, std::min(own.at_ns, theirs.at_ns));
      }
    }
    return last_ns;
  }

 private:
  struct Meeting {
    uint32_t group = 0;
    int64_t at_ns = kLongAgoNs;
  };

  std::array<Meeting, 4> latest_{};
};

// A lane on its way.
struct Runner {
  uint32_t lane;
  uint32_t rank;
  LaneReader reader;
  ScratchLog<NamedSpan>::Reader samples;
  std::unique_ptr<StepCutter> cutter;
  int64_t now_ns;
  History history;
  TimeChart* chart;                                           // Null unless it stands for its rank.
  Stint stint{.begin_ns = kLongAgoNs, .end_ns = kLongAgoNs};  // That it is in, or comes to next.
  uint32_t row = 0;
  uint32_t row_before = 0;
  bool has_samples = false;
  bool on_path = false;
  Meetings meetings;
};

class Replayer {
 public:
  Replayer(const Run& run, const Dependencies& found, ReadContext& context,
           const ReplayOutputs& outputs)
      : run_(run),
        found_(found),
        context_(context),
        outputs_(outputs),
        profile_(outputs.profile),
        blamer_(outputs.profile),
        waits_(found.waits, 0),
        runners_(found.lanes.size()),
        finished_(found.lanes.size()),
        by_end_(found.lanes.size()),
        replayed_{std::vector<LaneTimes>(found.lanes.size())} {
    std::iota(by_end_.begin(), by_end_.end(), 0);
    std::ranges::sort(by_end_, std::greater(),
                      [&](uint32_t lane) { return found.lanes[lane].end_ns; });
  }

  Replayed Go() {
    for (const Hop& hop : found_.path.Backwards(0)) {
      SettleUntil(hop.begin_ns);
      Runner* runner = RunnerOf(hop.lane);
      if (runner == nullptr) continue;
      Advance(*runner, hop.begin_ns);
      runner->on_path = true;
      SettleUntil(hop.end_ns);
      if (finished_[hop.lane]) continue;
      Advance(*runner, hop.end_ns);
      runner->on_path = false;
    }
    SettleUntil(kNeverNs);
    FinishBefore(kNeverNs);
    for (const auto& [key, pair] : pairs_) {
      for (const WaitTotal& total : pair.totals) {
        if (total.count != 0) replayed_.waits.push_back(total);
      }
    }
    Combine(replayed_.waits);
    return std::move(replayed_);
  }

 private:
  // Two lanes, whichever waited.
  struct Pair {
    int64_t met_ns = kLongAgoNs;
    std::vector<WaitTotal> totals;
  };

  // Those of different lanes of the same ranks.
  static void Combine(std::vector<WaitTotal>& totals) {
    const auto key = [](const WaitTotal& total) {
      return std::tuple(total.rank, total.caused_by, total.kind);
    };
    std::ranges::sort(totals, {}, key);
    size_t kept = 0;
    for (const WaitTotal& total : totals) {
      if (kept == 0 || key(totals[kept - 1]) != key(total)) {
        totals[kept++] = total;
      } else {
        totals[kept - 1].count += total.count;
        AddTime(totals[kept - 1].time_ns, total.time_ns);
      }
    }
    totals.resize(kept);
    std::ranges::stable_sort(totals, std::greater(), &WaitTotal::time_ns);
  }

  // Null once it has ended.
  Runner* RunnerOf(uint32_t index) {
    if (runners_[index] || finished_[index]) return runners_[index].get();
    const Lane& lane = found_.lanes[index];
    if (lane.IsEmpty()) return nullptr;
    const size_t entries =
        std::bit_floor(std::clamp<size_t>(kHistoryEntries / found_.lanes.size(), 256, 16384));
    // NOLINTNEXTLINE(modernize-make-unique): it cannot make an aggregate.
    runners_[index].reset(new Runner{
        index,
        lane.rank,
        LaneReader(run_, found_, index, context_),
        {found_.samples, index},
        outputs_.steps.CutterOf(index),
        lane.begin_ns,
        History(lane.begin_ns, entries),
        outputs_.chart != nullptr && found_.lanes.Main(lane.rank) == index ? outputs_.chart
                                                                           : nullptr});
    runners_[index]->has_samples = found_.samples.Size(index) != 0;
    return runners_[index].get();
  }

  void Load(Runner& runner) {
    const int64_t previous_ns = runner.stint.end_ns;
    Stint& stint = runner.stint;
    const bool is_stream = found_.lanes[runner.lane].is_stream;
    if (!runner.reader.Next(stint)) {
      stint = {kNeverNs, kNeverNs};
      runner.row_before = profile_.RowOf(runner.rank, is_stream ? Kind::kIdle : Kind::kProgram);
      return;
    }
    stint.begin_ns = std::max(stint.begin_ns, previous_ns);
    stint.end_ns = std::max(stint.end_ns, previous_ns);
    if (is_stream) {
      runner.row = profile_.RowOf(runner.rank, Kind::kKernel, stint.symbol);
      if (previous_ns == kLongAgoNs) runner.row_before = profile_.RowOf(runner.rank, Kind::kIdle);
    } else {
      runner.row = profile_.RowOfSite(runner.rank, stint.symbol);
      runner.row_before =
          stint.after_gap ? profile_.RowOf(runner.rank, Kind::kUntraced) : runner.row + 1;
    }
    if (runner.cutter) runner.cutter->Add(stint);
  }

  // Gives `spend` each stretch up to `to_ns`: its row, its end, and whether it is inside a stint.
  template <typename Spend>
  void Pass(Runner& runner, int64_t to_ns, Spend spend) {
    while (runner.now_ns < to_ns) {
      while (runner.now_ns >= runner.stint.end_ns) Load(runner);
      const bool inside = runner.now_ns >= runner.stint.begin_ns;
      const int64_t end_ns = std::min(to_ns, inside ? runner.stint.end_ns : runner.stint.begin_ns);
      spend(inside ? runner.row : runner.row_before, end_ns, inside);
      runner.now_ns = end_ns;
    }
  }

  void Advance(Runner& runner, int64_t to_ns) {
    Pass(runner, to_ns, [&](uint32_t index, int64_t end_ns, bool inside) {
      Profile::Row& row = profile_[index];
      AddTime(row.own_ns, end_ns - runner.now_ns);
      if (runner.on_path) row.critical_ns += end_ns - runner.now_ns;
      runner.history.Add(end_ns, index);
      const bool untraced = !inside && runner.stint.after_gap;
      if (untraced) replayed_.lanes[runner.lane].untraced_ns += end_ns - runner.now_ns;
      if (runner.chart != nullptr && !untraced) {
        runner.chart->Add(runner.rank, runner.now_ns, end_ns,
                          inside ? TimeChart::State::kMpi : TimeChart::State::kCompute);
      }
      if (runner.has_samples && !inside) TakeSamples(runner, index, end_ns);
    });
  }

  void TakeSamples(Runner& runner, uint32_t row, int64_t end_ns) {
    for (const NamedSpan* sample = nullptr;
         (sample = runner.samples.Peek()) != nullptr && sample->begin_ns <= end_ns;
         runner.samples.Pop()) {
      if (sample->begin_ns <= runner.now_ns) continue;
      outputs_.samples.Add(row, sample->id, sample->end_ns - sample->begin_ns, runner.on_path);
    }
  }

  void SettleUntil(int64_t until_ns) {
    for (const WaitState* wait = nullptr;
         (wait = waits_.Peek()) != nullptr && wait->until_ns <= until_ns; waits_.Pop()) {
      FinishBefore(wait->until_ns);
      Settle(*wait);
    }
  }

  // So that a program's thousands of short threads are not all held.
  void FinishBefore(int64_t ns) {
    for (; !by_end_.empty() && found_.lanes[by_end_.back()].end_ns < ns; by_end_.pop_back()) {
      const uint32_t lane = by_end_.back();
      if (Runner* runner = RunnerOf(lane)) {
        Advance(*runner, found_.lanes[lane].end_ns);
        while (runner->stint.end_ns != kNeverNs) Load(*runner);
        if (runner->cutter) runner->cutter->Finish();
      }
      runners_[lane].reset();
      finished_[lane] = true;
    }
  }

  void Settle(const WaitState& wait) {
    Runner* waiter = RunnerOf(wait.lane);
    if (waiter == nullptr) return;
    Advance(*waiter, wait.begin_ns);
    if (waiter->now_ns > waiter->stint.begin_ns) TakeBack(wait, *waiter);
    std::span<const Blamer::Share> shares;
    if (Runner* cause = RunnerOf(wait.cause)) {
      Advance(*cause, wait.until_ns);
      shares = blamer_.Split(wait.Length(), {waiter->rank, waiter->history},
                             {cause->rank, cause->history}, Meet(wait, *waiter, *cause));
    }
    // Where the clocks are off, the latecomer may seem not to have begun.
    Blamer::Share whole;
    if (shares.empty()) {
      whole = {profile_.RowOf(found_.lanes[wait.cause].rank, Kind::kUntraced), wait.Length()};
      shares = {&whole, 1};
    }
    if (wait.kind != WaitKind::kIdleStream) Count(wait, *waiter, shares);
    Remember(wait, *waiter, shares.first(std::min(shares.size(), kMaxKeptShares)));
  }

  // Notes that the two have met, and returns when they last had.
  int64_t Meet(const WaitState& wait, Runner& waiter, Runner& cause) {
    if (!IsBetweenRanks(wait.kind)) return wait.begin_ns;
    int64_t& met_ns = pairs_[KeyOf(wait)].met_ns;
    const int64_t last_ns = std::max(met_ns, waiter.meetings.LastWith(cause.meetings));
    met_ns = wait.until_ns;
    if (wait.group != 0) {
      waiter.meetings.Note(wait.group, wait.until_ns);
      cause.meetings.Note(wait.group, wait.until_ns);
    }
    return last_ns;
  }

  static uint64_t KeyOf(const WaitState& wait) {
    return uint64_t{std::min(wait.lane, wait.cause)} << 32 | std::max(wait.lane, wait.cause);
  }

  void Count(const WaitState& wait, const Runner& waiter, std::span<const Blamer::Share> shares) {
    const bool on_gpu = wait.kind == WaitKind::kGpu;
    for (const Blamer::Share& share : shares) {
      Profile::Row& row = profile_[share.row];
      AddTime(on_gpu ? row.gpu_caused_ns : row.caused_ns, share.ns);
    }
    LaneTimes& times = replayed_.lanes[wait.lane];
    (on_gpu ? times.gpu_wait_ns : times.wait_ns) += wait.Length();
    std::vector<WaitTotal>& totals = pairs_[KeyOf(wait)].totals;
    auto total = std::ranges::find_if(totals, [&](const WaitTotal& any) {
      return any.kind == wait.kind && any.rank == waiter.rank;
    });
    if (total == totals.end()) {
      total = totals.insert(total, {wait.kind, waiter.rank, found_.lanes[wait.cause].rank});
    }
    ++total->count;
    AddTime(total->time_ns, wait.Length());
  }

  // A lane is brought into its own wait if another's wait for it ends no later, as with coarse or
  // misaligned clocks.
  void TakeBack(const WaitState& wait, const Runner& waiter) {
    const int64_t ns =
        std::min(wait.until_ns, waiter.now_ns) - std::max(wait.begin_ns, waiter.stint.begin_ns);
    if (ns <= 0) return;
    Profile::Row& row = profile_[waiter.row];
    row.own_ns -= std::min(ns, row.own_ns);
    AddTime(row.wait_ns, ns);
  }

  // The largest shares stand for all.
  void Remember(const WaitState& wait, Runner& waiter, std::span<const Blamer::Share> shares) {
    const int64_t length_ns = wait.until_ns - waiter.now_ns;
    if (length_ns <= 0) return;
    double total = 0;
    for (const Blamer::Share& share : shares) total += static_cast<double>(share.ns);
    int64_t end_ns = waiter.now_ns;
    for (const Blamer::Share& share : shares.first(shares.size() - 1)) {
      end_ns += static_cast<int64_t>(static_cast<double>(length_ns) *
                                     static_cast<double>(share.ns) / total);
      waiter.history.Add(std::min(end_ns, wait.until_ns), share.row);
    }
    waiter.history.Add(wait.until_ns, shares.back().row);
    if (waiter.chart != nullptr) {
      waiter.chart->Add(waiter.rank, waiter.now_ns, wait.until_ns, TimeChart::State::kWaiting);
    }
    Pass(waiter, wait.until_ns, [&](uint32_t row, int64_t to_ns, bool inside) {
      if (inside) AddTime(profile_[row].wait_ns, to_ns - waiter.now_ns);
    });
  }

  const Run& run_;
  const Dependencies& found_;
  ReadContext& context_;
  const ReplayOutputs& outputs_;
  Profile& profile_;
  Blamer blamer_;
  WaitLog::Reader waits_;
  std::vector<std::unique_ptr<Runner>> runners_;
  std::vector<bool> finished_;
  std::vector<uint32_t> by_end_;  // The lanes that are not finished; the first to end is last.
  tsl::robin_map<uint64_t, Pair, Scatter> pairs_;
  Replayed replayed_;
};

}  // namespace

Replayed Replay(const Run& run, const Dependencies& found, ReadContext& context,
                const ReplayOutputs& outputs) {
  return Replayer(run, found, context, outputs).Go();
}

}  // namespace libprof
