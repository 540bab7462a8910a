// Finds a program's main loop in a sample of one track's calls, for a program that does not mark
// its steps.
//
// It assumes that every step makes some call from the same site, and that steps take about equally
// long. A symbol is a call's site or a kernel's name, and a round is one pass of a candidate loop.
//
// Each of the most frequent symbols is tried as an anchor. The calls are cut into rounds at the
// anchor, but a round must first have seen enough different symbols, and in a second try enough
// computing too. A candidate counts if its rounds are regular. Of the candidates that cover much of
// the sample, the one with the most rounds wins, unless its rounds are only the phases of a step.
#include "merge/analyse/steps/pattern.h"

#include <numeric>
#include <utility>

#include "merge/analyse/spread.h"

namespace libprof {
namespace {

constexpr size_t kSampleSlices = size_t{1} << 16;
constexpr uint64_t kSampleBytes = uint64_t{192} << 10;
constexpr size_t kMaxCandidates = 32;
constexpr size_t kMinRounds = 2;
constexpr size_t kManyRounds = 30;

// Whether the lower quartile is at least that part of the mean. The longest few do not count: a
// first step may take longer than all the others.
bool AreAlike(std::vector<int64_t> lengths, double part) {
  std::ranges::sort(lengths);
  const auto quartile = static_cast<double>(lengths[lengths.size() / 4]);
  lengths.resize(lengths.size() - std::clamp<size_t>(lengths.size() / 50, 1, 3));
  return quartile > 0 && quartile * static_cast<double>(lengths.size()) >=
                             part * std::accumulate(lengths.begin(), lengths.end(), 0.0);
}

// On a busy machine rounds with real work in them may differ by much. They are still told from the
// parts of a step, of which one in every few has nearly all the work.
bool AreDisturbed(const std::vector<int64_t>& lengths) {
  constexpr int64_t kLeastWorkNs = 50'000;
  constexpr size_t kMaxParts = 32;
  if (!AreAlike(lengths, 0.02) || Median(lengths) < kLeastWorkNs) return false;
  for (size_t parts = 2; parts <= std::min(kMaxParts, lengths.size() / 3); ++parts) {
    std::vector<std::vector<int64_t>> phases(parts);
    for (size_t at = 0; at < lengths.size(); ++at) phases[at % parts].push_back(lengths[at]);
    std::vector<int64_t> medians(parts);
    std::ranges::transform(phases, medians.begin(), Median);
    const double all = std::accumulate(medians.begin(), medians.end(), 0.0);
    if (static_cast<double>(Median(medians)) * static_cast<double>(parts) < all / 4) return false;
  }
  return true;
}

class PatternFinder {
 public:
  explicit PatternFinder(std::span<const FlatSlice> slices) {
    std::map<uint32_t, uint32_t> numbers;
    int64_t compute_ns = 0;
    int64_t now_ns = slices.empty() ? 0 : slices.front().begin_ns;
    for (const FlatSlice& slice : slices) {
      if (!slice.after_gap) compute_ns += std::max<int64_t>(slice.begin_ns - now_ns, 0);
      now_ns = std::max(now_ns, slice.end_ns);
      if (!CanRepeat(slice)) continue;
      const auto [entry, added] = numbers.try_emplace(slice.symbol, symbols_.size());
      if (added) symbols_.push_back({slice.symbol, calls_.size()});
      symbols_[entry->second].last = calls_.size();
      ++symbols_[entry->second].count;
      calls_.push_back({entry->second, slice.begin_ns, compute_ns});
    }
  }

  std::optional<StepPattern> Find() const {
    std::vector<uint32_t> anchors(symbols_.size());
    std::iota(anchors.begin(), anchors.end(), 0);
    std::ranges::stable_sort(anchors, std::greater(),
                             [&](uint32_t symbol) { return symbols_[symbol].count; });
    anchors.resize(std::min(anchors.size(), kMaxCandidates));
    std::vector<Loop> loops;
    for (const uint32_t anchor : anchors) {
      const Symbol& own = symbols_[anchor];
      if (own.count <= kMinRounds) break;
      const size_t bulk = SymbolsOfBulk(own);
      // Calls to several neighbours from one line differ from steps only by the work between.
      const int64_t pause_ns = (calls_[own.last].compute_ns - calls_[own.first].compute_ns) /
                               static_cast<int64_t>(2 * own.count);
      for (const int64_t compute_ns : {int64_t{0}, pause_ns}) {
        Loop loop = Cut(anchor, bulk, compute_ns);
        if (!IsRegular(loop)) continue;
        loop.is_of_phases = IsOfPhases(loop);
        loops.push_back(std::move(loop));
        break;
      }
    }
    if (loops.empty()) return std::nullopt;
    const int64_t longest_ns = std::ranges::max(loops, {}, &Loop::span_ns).span_ns;
    // Times are less certain than the order of calls, so they must find clearly more rounds.
    return PatternOf(*std::ranges::max_element(loops, {}, [&](const Loop& loop) {
      return std::tuple(loop.span_ns >= longest_ns / 2, !loop.is_of_phases,
                        loop.cuts.size() * (loop.compute_ns == 0 ? 3 : 2));
    }));
  }

 private:
  struct Call {
    uint32_t symbol;  // An index into symbols_.
    int64_t at_ns;
    int64_t compute_ns;  // So far.
  };
  struct Symbol {
    uint32_t id = 0;
    size_t first = 0;
    size_t last = 0;
    size_t count = 0;
  };
  struct Loop {
    std::vector<size_t> cuts;  // The calls that begin its rounds, and the one after the last.
    int64_t compute_ns = 0;
    int64_t span_ns = 0;
    bool is_of_phases = false;
  };

  // How many symbols it takes to make up 70% of the calls, while `anchor` comes and goes.
  size_t SymbolsOfBulk(const Symbol& anchor) const {
    std::vector<size_t> counts(symbols_.size());
    for (size_t at = anchor.first; at < anchor.last; ++at) ++counts[calls_[at].symbol];
    std::ranges::sort(counts, std::greater());
    size_t symbols = 0;
    for (size_t calls = 0; calls * 10 < (anchor.last - anchor.first) * 7;)
      calls += counts[symbols++];
    return symbols;
  }

  Loop Cut(uint32_t anchor, size_t symbols, int64_t compute_ns) const {
    Loop loop{{symbols_[anchor].first}, compute_ns};
    std::vector<size_t> rounds(symbols_.size());  // In which each was last seen.
    size_t seen = 0;
    for (size_t at = symbols_[anchor].first; at <= symbols_[anchor].last; ++at) {
      const Call& call = calls_[at];
      if (call.symbol == anchor && seen >= symbols &&
          call.compute_ns - calls_[loop.cuts.back()].compute_ns >= compute_ns) {
        loop.cuts.push_back(at);
        seen = 0;
      }
      if (std::exchange(rounds[call.symbol], loop.cuts.size()) != loop.cuts.size()) ++seen;
    }
    loop.span_ns = calls_[loop.cuts.back()].at_ns - calls_[loop.cuts.front()].at_ns;
    return loop;
  }

  // By the work in each round or, since that may move between ranks, by the whole time.
  bool IsRegular(const Loop& loop) const {
    const auto lengths = [&](int64_t Call::*clock) {
      std::vector<int64_t> found;
      for (size_t at = 1; at < loop.cuts.size(); ++at) {
        found.push_back(calls_[loop.cuts[at]].*clock - calls_[loop.cuts[at - 1]].*clock);
      }
      return found;
    };
    return loop.cuts.size() > kMinRounds &&
           (AreAlike(lengths(&Call::compute_ns), 0.25) || AreAlike(lengths(&Call::at_ns), 0.6) ||
            (loop.cuts.size() > kManyRounds && AreDisturbed(lengths(&Call::compute_ns))));
  }

  // Whether the rounds are only the phases of a longer step. They are if two or three kinds of
  // round alternate, and each has calls that the next lacks. A step that merely makes extra calls
  // now and then does not count, since it lacks none.
  bool IsOfPhases(const Loop& loop) const {
    constexpr size_t kRounds = 24;
    if (loop.cuts.size() < kRounds + 2) return false;
    std::vector<std::set<uint32_t>> rounds(kRounds);
    const size_t first = (loop.cuts.size() - kRounds) / 2;
    for (size_t round = 0; round < kRounds; ++round) {
      for (size_t at = loop.cuts[first + round]; at < loop.cuts[first + round + 1]; ++at)
        rounds[round].insert(calls_[at].symbol);
    }
    const auto repeats = [&](size_t period) {
      size_t count = 0;
      for (size_t at = period; at < kRounds; ++at) {
        const std::set<uint32_t>& own = rounds[at];
        if (own == rounds[at - period] && !std::ranges::includes(own, rounds[at - 1]) &&
            !std::ranges::includes(rounds[at - 1], own))
          ++count;
      }
      return 4 * count >= 3 * (kRounds - period);
    };
    return repeats(2) || repeats(3);
  }

  StepPattern PatternOf(const Loop& loop) const {
    const size_t rounds = loop.cuts.size() - 1;
    std::vector<size_t> presence(symbols_.size());
    std::vector<size_t> last_round(symbols_.size(), rounds);
    std::vector<size_t> sizes(rounds);
    for (size_t round = 0; round < rounds; ++round) {
      for (size_t at = loop.cuts[round]; at < loop.cuts[round + 1]; ++at) {
        if (std::exchange(last_round[calls_[at].symbol], round) == round) continue;
        ++presence[calls_[at].symbol];
        ++sizes[round];
      }
    }
    StepPattern pattern{.symbols = std::ranges::min(sizes), .compute_ns = loop.compute_ns};
    for (size_t symbol = 0; symbol < symbols_.size(); ++symbol) {
      if (presence[symbol] == rounds) pattern.constant.insert(symbols_[symbol].id);
      if (presence[symbol] * 4 > rounds * 3) pattern.common.insert(symbols_[symbol].id);
    }
    return pattern;
  }

  std::vector<Call> calls_;
  std::vector<Symbol> symbols_;
};

// The chunks around the middle of its time in the scope.
ChunkRange MiddleOf(const RankTrace& rank, const ThreadTrace& thread, const Intervals& times) {
  const std::vector<ChunkEntry>& chunks = thread.chunks;
  const Intervals own = times.Within(Intervals(
      {rank.scale.Time(chunks.front().begin_ticks), rank.scale.Time(chunks.back().end_ticks)}));
  const int64_t middle_ns =
      own.all().empty() ? 0 : std::midpoint(own.all().front().begin_ns, own.all().back().end_ns);
  auto first = std::ranges::find_if(chunks, [&](const ChunkEntry& chunk) {
    return rank.scale.Time(chunk.end_ticks) >= middle_ns;
  });
  auto last = first;
  for (uint64_t bytes = 0; bytes < kSampleBytes && last - first < std::ssize(chunks);) {
    if (last != chunks.end()) bytes += (last++)->frame.bytes + 1;
    if (first != chunks.begin()) bytes += (--first)->frame.bytes + 1;
  }
  return {static_cast<size_t>(first - chunks.begin()), static_cast<size_t>(last - chunks.begin()),
          false};
}

}  // namespace

std::optional<StepPattern> FindStepPattern(std::span<const FlatSlice> slices) {
  return PatternFinder(slices).Find();
}

std::optional<StepPattern> FindStepPattern(const Run& run, const Dependencies& found,
                                           uint32_t track) {
  const Track& own = found.tracks[track];
  uint64_t skipped = own.thread ? 0 : (own.calls - std::min(own.calls, kSampleSlices)) / 2;
  ReadContext context(run.catalog);
  FlatSliceReader reader(
      run, found, track, context,
      own.thread ? MiddleOf(run.ranks[own.rank], run.ranks[own.rank].threads[*own.thread],
                            found.scope.common())
                 : ChunkRange());
  std::vector<FlatSlice> slices;
  const auto add = [&](const FlatSlice& slice) {
    if (skipped != 0) {
      --skipped;
    } else if (found.scope.narrows_time() && own.thread &&
               !found.scope.common().Has(slice.begin_ns)) {
      return;
    } else if (slice.kind == FlatSlice::Kind::kPolls && !slices.empty() &&
               slices.back().kind == FlatSlice::Kind::kPolls) {
      slices.back().end_ns = slice.end_ns;
    } else {
      slices.push_back(slice);
    }
  };
  SliceBatch scratch;
  for (std::vector<FlatSlice> next; slices.size() < kSampleSlices && reader.Read(next, scratch);) {
    for (size_t at = 0; at < next.size() && slices.size() < kSampleSlices; ++at) add(next[at]);
  }
  return FindStepPattern(slices);
}

}  // namespace libprof
