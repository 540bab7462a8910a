#include "merge/api/session.h"

#include "merge/align/clocks.h"
#include "merge/analyse/liveness.h"
#include "merge/match/coverage.h"
#include "merge/read/load_run.h"
#include "merge/read/locate.h"
#include "proto/hash.h"

namespace libprof {
namespace {

using Folders = std::vector<std::filesystem::path>;

constexpr std::string_view kIndexEntry = "index";
constexpr std::string_view kSummaryEntry = "summary";
constexpr std::string_view kSequencesEntry = "course";

uint32_t ThreadsFor(const Folders& folders, const ReadOptions& options, Processes& processes) {
  constexpr uint64_t kBytesPerThread = uint64_t{256} << 10;
  const uint32_t cores = Executor::Cores(processes);
  return Executor(1, processes).OnLeader([&] {
    if (options.jobs) return *options.jobs;
    uint64_t bytes = 0;
    for (const std::filesystem::path& folder : folders) bytes += TraceBytes(folder);
    return static_cast<uint32_t>(std::min<uint64_t>(cores, bytes / kBytesPerThread + 1));
  });
}

// Otherwise the numbers that the recorder stored may pair a message differently than counting does.
bool CanMatchByNumber(const Run& run, const Summary& summary) {
  return summary.messages.unmatched_wildcards == 0 && summary.lost_events == 0 &&
         std::ranges::all_of(run.ranks, [](const RankTrace& rank) {
           return rank.threads.size() <= 1 && !rank.has_gaps;
         });
}

}  // namespace

Session::Session(const Folders& folders, const ReadOptions& options, Processes& processes,
                 Extent extent)
    : executor_(ThreadsFor(folders, options, processes), processes, options.show_progress) {
  if (executor_.leads() && options.uses_cache && extent == Extent::kWholeRun)
    cache_ = Cache(folders);
  if (executor_.OnLeader([&] { return LoadIndex(folders); })) {
    executor_.ShareRun(run_);
    return;
  }
  run_ =
      extent == Extent::kWholeRun ? LoadRun(folders, executor_) : LoadEndOfRun(folders, executor_);
  AlignClocks(run_, executor_);
  // What is said of a live rank depends on the time of day too.
  if (cache_.is_on() && std::ranges::any_of(run_.ranks, [](const RankTrace& rank) {
        return LivenessOf(rank).IsAlive();
      }))
    cache_ = {};
  if (cache_.is_on()) cache_.Store(kIndexEntry, "", Pack(std::pair(folders, PackRun(run_))));
}

Session::Session(Run run, uint32_t threads) : executor_(threads), run_(std::move(run)) {}

// The same folders may have been named differently, or from another working directory.
bool Session::LoadIndex(const Folders& folders) {
  std::optional<std::string> bytes = cache_.Load(kIndexEntry);
  if (!bytes) return false;
  auto [stored_folders, packed] = Unpack<std::pair<Folders, std::string>>(std::move(*bytes));
  Run run = UnpackRun(std::move(packed));
  if (stored_folders != folders) {
    if (folders.size() > 1 || !run.warnings.empty()) return false;
    run.folder = folders.front();
    for (RankTrace& rank : run.ranks) rank.path = run.folder / rank.path.filename();
  }
  run_ = std::move(run);
  return true;
}

SourceNames& Session::names() {
  if (!names_) names_.emplace(run_);
  return *names_;
}

std::vector<std::string> Session::FinishNames() {
  std::vector<std::string> warnings;
  if (executor_.leads()) names().Finish(warnings);
  return warnings;
}

void Session::MoveStartBack(int64_t ns) {
  if (ns == 0) return;
  cache_ = {};
  for (RankTrace& rank : run_.ranks)
    rank.scale = rank.scale.AffineCorrected(static_cast<double>(ns), 0);
}

// The results rest on the names too, which change when a binary or its debug information turns up.
uint64_t Session::HashOfNames(const std::vector<Catalog::Address>& addresses) {
  uint64_t hash = 0;
  for (const Catalog::Address& address : addresses)
    hash = HashWords({hash, HashBytes(Pack(names().At({}, address)))});
  return hash;
}

using StoredSummary =
    std::tuple<std::vector<Catalog::Address>, uint64_t, Summary>;  // With its names.

bool Session::LoadResults(const AnalysisOptions& options, bool needs_sequences) {
  std::optional<std::string> sequences =
      needs_sequences ? cache_.Load(kSequencesEntry, options.step_range) : std::nullopt;
  std::optional<std::string> bytes = cache_.Load(kSummaryEntry, options.step_range);
  if (!bytes || (needs_sequences && !sequences)) return false;
  auto [addresses, hash, summary] = Unpack<StoredSummary>(std::move(*bytes));
  if ((options.needs_chart && !summary.analysis.chart) || hash != HashOfNames(addresses))
    return false;
  results_ = {std::move(summary),
              sequences ? Unpack<Sequences>(std::move(*sequences)) : Sequences()};
  return true;
}

void Session::StoreResults(const AnalysisOptions& options) {
  if (!cache_.is_on()) return;
  const std::vector<Catalog::Address> addresses = names().NamedAddresses();
  const uint64_t hash = HashOfNames(addresses);
  cache_.Store(kSummaryEntry, options.step_range,
               Pack(std::tie(addresses, hash, results_.summary)));
  // Where a few ranks take very short steps, the Sequences are as large as the traces.
  constexpr uint64_t kSmallBytes = uint64_t{1} << 20;
  constexpr uint64_t kMaxBytes = uint64_t{64} << 20;
  const Sequences& sequences = results_.sequences;
  const uint64_t bytes =
      sequences.steps.size() * sizeof(StepSpan) + sequences.path.size() * sizeof(PathSegment);
  if (bytes <= std::clamp((run_.ChunkBytes() + run_.ActivityBytes()) / 8, kSmallBytes, kMaxBytes))
    cache_.Store(kSequencesEntry, options.step_range, Pack(sequences));
}

const Results& Session::Analyse(const AnalysisOptions& options, bool needs_sequences) {
  // What is kept is the answer about the whole run.
  const bool is_kept = !options.IsNarrowed() && !options.scenario;
  if (is_kept && executor_.OnLeader([&] { return LoadResults(options, needs_sequences); }))
    return results_;
  Dependencies found(run_);
  results_ = RunAllPasses(Job(run_, executor_), options, names(), found, nullptr);
  if (is_kept) StoreResults(options);
  return results_;
}

Memory Session::MeasureMemory() {
  return AnalyseMemory(run_, results_.summary, names(), executor_);
}

// The partners of a window's calls are nearly always close by, so it looks there first.
bool Session::MatchPart(const Job& job, const Interval& window,
                        const std::function<Reducer&()>& start,
                        std::optional<Dependencies>& waits) {
  const Summary& summary = results_.summary;
  if (!CanMatchByNumber(run_, summary)) return false;
  const int64_t begin_ns = std::clamp<int64_t>(window.begin_ns, 0, summary.calls_end_ns);
  const int64_t end_ns = std::clamp(window.end_ns, begin_ns, summary.calls_end_ns);
  int64_t reach_back_ns = 0;
  for (uint32_t track = 0; track < run_.tracks.size(); ++track)
    reach_back_ns = std::max(reach_back_ns, summary.analysis.tracks[track].reach_back_ns);
  for (int64_t margin_ns = (end_ns - begin_ns) / 16 + summary.calls_end_ns / 4096 + 1;
       end_ns - begin_ns + 2 * margin_ns < summary.calls_end_ns / 4; margin_ns *= 16) {
    Coverage coverage(job, window);
    FindWaits(job, summary, waits.emplace(run_), {&start(), &coverage},
              Interval{begin_ns - margin_ns, end_ns + margin_ns + reach_back_ns});
    if (coverage.IsComplete()) return true;
  }
  return false;
}

const Results& Session::Match(const Job& job, const AnalysisOptions& options,
                              const Interval& window, const std::function<Reducer&()>& start,
                              std::optional<Dependencies>& waits) {
  const bool is_cached = executor_.OnLeader([&] { return LoadResults(options, true); });
  if (!is_cached) {
    results_ = RunAllPasses(job, options, names(), waits.emplace(run_), &start());
    StoreResults(options);
  }
  executor_.Share(results_.summary);
  executor_.Share(results_.sequences);
  if (is_cached && !MatchPart(job, window, start, waits))
    FindWaits(job, results_.summary, waits.emplace(run_), {&start()}, std::nullopt);
  return results_;
}

}  // namespace libprof
