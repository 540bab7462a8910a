// What the commands stand on: a run, opened, and the questions that can be asked of it.
#pragma once

#include "merge/analyse/memory/memory.h"
#include "merge/api/cache.h"
#include "merge/api/passes.h"

namespace libprof {

struct ReadOptions {
  // Threads in each process. By default the cores that it may use, or fewer for a small run.
  std::optional<uint32_t> jobs;
  bool uses_cache = true;
  Progress::Show show_progress;
};

// It plans the passes that a question needs, and keeps their results beside the run. Under MPI
// every process makes the same calls, and only the leader gets answers, unless a function says
// otherwise.
class Session {
 public:
  enum class Extent : uint8_t { kWholeRun, kEndOfRun };  // See LoadEndOfRun.

  // Indexes the run and aligns its clocks. Only the leader's `folders` count.
  Session(const std::vector<std::filesystem::path>& folders, const ReadOptions& options,
          Processes& processes = Processes::Alone(), Extent extent = Extent::kWholeRun);
  // For one that is loaded and aligned already. It has no cache.
  explicit Session(Run run, uint32_t threads = 1);

  const Run& run() const { return run_; }
  Executor& executor() { return executor_; }
  SourceNames& names();

  // The leader goes on alone, and the other processes throw Processes::WorkerExit.
  void ReleaseWorkers() { executor_.processes().ReleaseWorkers(); }
  // Makes the run's time count from that much earlier. It must come before any question.
  void MoveStartBack(int64_t ns);
  void AddWarning(std::string warning) { run_.warnings.push_back(std::move(warning)); }

  // It is valid until the next question. The Sequences are filled in if it `needs_sequences`.
  const Results& Analyse(const AnalysisOptions& options, bool needs_sequences = false);
  // After Analyse and, under MPI, after ReleaseWorkers.
  Memory MeasureMemory();
  // Stores the names that have been looked up, and returns what there is to warn of in them.
  std::vector<std::string> FinishNames();

  // Analyses likewise, with the Sequences, and also shows a reducer the slices and edges of at
  // least the calls that reach into `window`. It may need several tries, and calls `start` before
  // each. All processes get the results, and `waits` has each one's waits in those calls.
  const Results& Match(const Job& job, const AnalysisOptions& options, const Interval& window,
                       const std::function<Reducer&()>& start, std::optional<Dependencies>& waits);

 private:
  bool LoadIndex(const std::vector<std::filesystem::path>& folders);
  bool LoadResults(const AnalysisOptions& options, bool needs_sequences);
  void StoreResults(const AnalysisOptions& options);
  uint64_t HashOfNames(const std::vector<Catalog::Address>& addresses);
  bool MatchPart(const Job& job, const Interval& window, const std::function<Reducer&()>& start,
                 std::optional<Dependencies>& waits);

  Executor executor_;
  Cache cache_;  // The leader's.
  Run run_;
  std::optional<SourceNames> names_;
  Results results_;
};

}  // namespace libprof
