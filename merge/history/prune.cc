#include "merge/history/prune.h"

#include <fmt/format.h>

#include <chrono>

#include "merge/analyse/liveness.h"
#include "merge/base/error.h"
#include "merge/base/formatter.h"
#include "merge/history/choose.h"
#include "merge/history/metric.h"
#include "merge/history/run_files.h"
#include "merge/history/store.h"
#include "merge/read/leftovers.h"
#include "merge/read/locate.h"
#include "merge/read/paths.h"
#include "merge/read/removed_traces.h"
#include "proto/format.h"

namespace libprof {
namespace {

namespace fs = std::filesystem;

// From another host, a suspended job looks like a killed one. `prof status` calls it dead after
// half a minute, which is too soon for something that cannot be undone.
constexpr double kGraceS = 24 * 3600;

double UnixSeconds(std::chrono::system_clock::time_point time) {
  return std::chrono::duration<double>(time.time_since_epoch()).count();
}

// When the process last showed life. Nothing if it is known to have ended.
std::optional<double> LastSignOfLife(const RankTrace& rank) {
  if (!rank.finished && !LivenessOf(rank).presumed) return std::nullopt;
  // A rank may compute for long after MPI_Finalize, and writes its trace again when it exits.
  std::optional<Heartbeat> heartbeat = rank.heartbeat;
  if (rank.finished && fs::exists(BuffersPath(rank.path))) {
    if (const auto left = ReadLeftovers(rank.path, rank.process.id).heartbeat)
      heartbeat = left->heartbeat;
  }
  if (heartbeat && !heartbeat->HasEnded()) return static_cast<double>(heartbeat->unix_ns) / 1e9;
  if (heartbeat || rank.finished) return std::nullopt;
  return UnixSeconds(std::chrono::file_clock::to_sys(fs::last_write_time(rank.path)));
}

// A stored summary does not settle this: the job may have been silent when that was made.
void RequireEnded(const Record& record, const ReadOptions& reading, double now_s) {
  const std::vector<fs::path> traces = TraceFiles(record.folder);
  const auto has_buffers = [](const fs::path& trace) { return fs::exists(BuffersPath(trace)); };
  if (traces.empty() ||
      (record.state == Record::kFinished && std::ranges::none_of(traces, has_buffers)))
    return;
  const Session session({record.folder}, reading, Processes::Alone(), Session::Extent::kEndOfRun);
  for (const RankTrace& rank : session.run().ranks) {
    if (LivenessOf(rank).IsAlive()) throw Error("it is still running");
    if (const std::optional<double> seen_s = LastSignOfLife(rank);
        seen_s && now_s - *seen_s < kGraceS) {
      throw Error(fmt::format("it may still be running: rank {} was alive within the last day",
                              rank.process.rank));
    }
  }
}

bool IsPruned(const Record& record) {
  std::error_code error;
  return record.state != Record::kUnreadable && !IsBeingPruned(record.folder) &&
         std::ranges::none_of(fs::directory_iterator(record.folder, error), IsTraceName);
}

class Pruner {
 public:
  Pruner(const PruneOptions& options, ReadOptions reading, std::vector<std::string>& warnings)
      : options_(options), reading_(std::move(reading)), warnings_(warnings) {}

  PruneResult Apply(std::vector<Record> records) {
    std::vector<Candidate> candidates;
    candidates.reserve(records.size());
    for (Record& record : records) Measure(candidates.emplace_back(std::move(record)));
    // Age goes first, so that no run is taken for room that an old one gives anyway.
    for (Candidate& run : candidates) {
      // What an interruption has left is of no use, whatever its age.
      const bool is_begun = IsBeingPruned(run.record.folder);
      const bool age_is_unknown = options_.older_than_ns && run.record.state == Record::kUnreadable;
      if (is_begun || age_is_unknown || IsOld(run.record)) Consider(run, /*only_if_old=*/!is_begun);
    }
    for (Candidate& run : candidates) {
      if (!run.is_settled && IsTooLarge()) Consider(run, /*only_if_old=*/false);
    }
    if (IsTooLarge()) {
      warnings_.push_back(fmt::format(
          "--max-size {} cannot be reached: {} must stay.\nThat is summaries, runs that are kept, "
          "exports and your own files. To free more, remove them yourself.",
          Size(options_.max_bytes.value_or(0)), Size(result_.left_bytes)));
    }
    result_.runs = candidates.size();
    return std::move(result_);
  }

 private:
  struct Candidate {
    explicit Candidate(Record own) : record(std::move(own)) {}

    Record record;
    uint64_t bytes = 0;
    bool is_settled = false;
  };

  bool IsTooLarge() const { return options_.max_bytes && result_.left_bytes > *options_.max_bytes; }

  // A run's length is known only from its summary, so one that has none may be younger than this.
  bool IsOld(const Record& record) const {
    const double end_s = record.start_unix_s + Metric().Of(record).value_or(0);
    return options_.older_than_ns && now_s_ - end_s > Seconds(*options_.older_than_ns);
  }

  void Measure(Candidate& run) {
    result_.left_bytes -= run.bytes;
    run.bytes = BytesOfRun(run.record.folder);
    result_.left_bytes += run.bytes;
  }

  // From the run's own log directory, since the records may have been narrowed to leave it out.
  const Group& BaselineOf(const fs::path& logs) {
    if (const auto known = baselines_.find(logs); known != baselines_.end()) return known->second;
    std::vector<fs::path> folders;
    for (const std::string& id : BaselineIds(logs)) {
      if (fs::is_directory(logs / kRunsFolder / id)) folders.push_back(logs / kRunsFolder / id);
    }
    std::vector<std::string> told_elsewhere;
    return baselines_[logs] = ReadStore(folders, told_elsewhere);
  }

  void RequireNoBaseline(const Record& record) {
    const Group& baseline = BaselineOf(LogDirectoryOf(record.folder));
    if (record.is_baseline || std::ranges::count(baseline, record.id, &Record::id) != 0)
      throw Error("it is the baseline");
    if (std::ranges::any_of(baseline, [&](const Record& run) { return AreRepeats(run, record); }))
      throw Error("it is a repeat of the baseline");
  }

  // Returns whether there is anything to remove. Throws an Error with the reason to keep the run.
  bool Prepare(Record& record) {
    if (PrunableFiles(record.folder).empty()) return false;
    if (!IsBeingPruned(record.folder)) RequireNoBaseline(record);
    try {
      if (record.state != Record::kUnreadable) RequireEnded(record, reading_, now_s_);
    } catch (const std::runtime_error&) {
      // Another process may have pruned it while it was being read.
      if (!TraceFiles(record.folder).empty()) throw;
    }
    RequireStoredSummary(record, reading_);
    return true;
  }

  void Consider(Candidate& run, bool only_if_old) {
    Record& record = run.record;
    PruneResult::Entry entry{record.id, record.name, fs::absolute(record.folder)};
    try {
      const bool has_files = Prepare(record);
      Measure(run);
      if (has_files && only_if_old && !IsOld(record)) return;
      if (has_files) Take(PrunableFiles(record.folder), run, entry);
    } catch (const std::runtime_error& error) {
      const std::string_view reason = error.what();
      entry.bytes = run.bytes;
      entry.reason = reason.substr(0, reason.find('\n'));
      if (entry.reason.ends_with('.')) entry.reason.pop_back();
      if (!IsPruned(record)) result_.kept.push_back(std::move(entry));
    }
    run.is_settled = true;
  }

  void Take(const PrunableFiles& files, Candidate& run, PruneResult::Entry entry) {
    if (!files.timelines_warning().empty()) warnings_.push_back(files.timelines_warning());
    if (files.empty()) return;
    if (options_.dry_run) {
      entry.bytes = files.bytes();
      result_.left_bytes -= std::min(entry.bytes, run.bytes);
    } else {
      try {
        files.Remove(entry.bytes);
      } catch (const Error& error) {
        result_.failed = true;
        warnings_.push_back(
            fmt::format("{}.\nPrune again when that is put right, to finish run {}.", error.what(),
                        ShellWord(entry.id)));
      }
      Measure(run);
    }
    result_.freed_bytes += entry.bytes;
    result_.pruned.push_back(std::move(entry));
  }

  PruneOptions options_;
  ReadOptions reading_;
  std::vector<std::string>& warnings_;
  double now_s_ = UnixSeconds(std::chrono::system_clock::now());
  std::map<fs::path, Group> baselines_;  // By log directory.
  PruneResult result_;
};

}  // namespace

PruneResult Prune(std::vector<Record> records, const PruneOptions& options,
                  const ReadOptions& reading, std::vector<std::string>& warnings) {
  return Pruner(options, reading, warnings).Apply(std::move(records));
}

}  // namespace libprof
