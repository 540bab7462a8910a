#include "merge/read/load_run.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include "merge/base/error.h"
#include "merge/base/formatter.h"
#include "merge/read/definitions.h"
#include "merge/read/devices.h"
#include "merge/read/locate.h"
#include "merge/read/members.h"
#include "merge/read/processes.h"
#include "merge/read/rank_index.h"
#include "proto/format.h"
#include "proto/note_text.h"
#include "proto/values.h"

namespace libprof {
namespace {

constexpr uint64_t kEndBytesOfRun = uint64_t{8} << 20;
constexpr uint64_t kMinEndBytes = uint64_t{256} << 10;  // Of a process.

void NoteMissingRanks(Run& run) {
  const ProcessInfo& first = run.ranks.front().process;
  const RankList listed = RankList::Parse(first.traced_ranks).value_or(RankList());
  for (uint32_t rank = 0; rank < run.world_size; ++rank) {
    if (run.Find(static_cast<int32_t>(rank))) continue;
    // The list is of each world's own ranks, and a spawned one's are not worked out.
    const bool unlisted =
        !first.traced_ranks.empty() && (!listed.Has(rank) || rank >= first.world_size);
    (unlisted ? run.unlisted_ranks : run.missing_ranks).push_back(rank);
  }
  if (!run.unlisted_ranks.empty()) {
    run.warnings.push_back(fmt::format(
        "LIBPROF_RANKS left out {}. Messages with them are unmatched.", Ranks(run.unlisted_ranks)));
  }
  if (run.missing_ranks.empty()) return;
  if (const std::error_code error = UnwrittenCause(run.folder)) {
    return run.warnings.push_back(
        fmt::format("{} left no usable trace; the results cover the other {}.\nA rank could not "
                    "write its own: {}",
                    Ranks(run.missing_ranks), Count(run.ranks.size()), WhyUnwritten(error)));
  }
  run.warnings.push_back(
      fmt::format("{} left no usable trace; the results cover the other {}.\n"
                  "Every rank needs the preload: launch with `prof run`. If ranks wrote to "
                  "node-local disks, name all their folders.",
                  Ranks(run.missing_ranks), Count(run.ranks.size())));
}

void NoteLosses(Run& run) {
  std::vector<uint32_t> unfinished;
  std::vector<uint32_t> unexited;
  std::vector<uint32_t> cut_short;
  std::vector<uint32_t> copied;
  std::vector<uint32_t> losers;
  uint64_t lost = 0;
  uint64_t lost_activities = 0;
  for (const RankTrace& trace : run.ranks) {
    if (trace.has_old_copies) {
      copied.push_back(trace.process.rank);
    } else if (trace.tail_unknown) {
      cut_short.push_back(trace.process.rank);
    } else if (!trace.finished) {
      (trace.process.UsesMpi() ? unfinished : unexited).push_back(trace.process.rank);
    }
    if (trace.lost_calls + trace.activities.lost != 0) losers.push_back(trace.process.rank);
    lost += trace.lost_calls;
    lost_activities += trace.activities.lost;
  }
  if (!unfinished.empty()) {
    run.warnings.push_back(fmt::format(
        "{} did not finish MPI_Finalize: still running, aborted or killed. The calls completed so "
        "far are included.",
        Ranks(unfinished)));
  }
  if (!unexited.empty()) {
    run.warnings.push_back(fmt::format(
        "{} did not exit normally: still running, aborted or killed. What was recorded so far is "
        "included.",
        Ranks(unexited)));
  }
  if (!cut_short.empty()) {
    run.warnings.push_back(fmt::format(
        "the trace of {} stops early, and no usable {} file holds the rest. If the run was "
        "copied, copy its whole folder.",
        Ranks(cut_short), kBuffersSuffix));
  }
  if (!copied.empty()) {
    run.warnings.push_back(fmt::format(
        "{} did not finish, and had node-local buffers. The copies here lack what "
        "came after they were last written: of a killed rank, about 0.1 s.\n"
        "For that, run `prof report` on each node, which moves the buffers into the run.",
        Ranks(copied)));
  }
  if (!losers.empty()) {
    run.warnings.push_back(fmt::format(
        "the totals lack {} of {}, which could not be recorded or read.",
        Count(lost + lost_activities, lost_activities == 0 ? "call" : "event"), Ranks(losers)));
  }
}

void NoteFailures(Run& run) {
  std::map<int, std::vector<uint32_t>> ranks;
  for (const RankTrace& trace : run.ranks) {
    if (trace.failure_status != 0) ranks[trace.failure_status].push_back(trace.process.rank);
  }
  for (const auto& [status, those] : ranks) {
    run.warnings.push_back(
        fmt::format("{} exited with status {}, so the job may have stopped short of its end.",
                    Ranks(those), status));
  }
}

void NoteEscapes(Run& run) {
  std::map<NoteInfo, std::vector<uint32_t>> ranks;
  for (const RankTrace& trace : run.ranks) {
    for (const NoteInfo& note : trace.notes) ranks[note].push_back(trace.process.rank);
  }
  for (const auto& [note, those] : ranks)
    run.warnings.push_back(fmt::format("on {}, {}", Ranks(those), NoteText(note)));
}

void NotePauses(Run& run) {
  std::vector<uint32_t> ranks;
  std::vector<uint32_t> by_script;
  uint64_t calls = 0;
  uint64_t activities = 0;
  for (const RankTrace& trace : run.ranks) {
    if (run.HasPauses(trace)) {
      by_script.push_back(trace.process.rank);
      continue;
    }
    if (trace.paused_calls + trace.activities.paused != 0) ranks.push_back(trace.process.rank);
    calls += trace.paused_calls;
    activities += trace.activities.paused;
  }
  if (!by_script.empty()) {
    run.warnings.push_back(fmt::format(
        "libprof.pause() left out a part of {}. Messages with one end in a pause are unmatched.",
        Ranks(by_script)));
  }
  if (ranks.empty()) return;
  run.warnings.push_back(fmt::format(
      "{} left out {} of {}. Messages with one end in a pause are unmatched.",
      run.ranks.front().process.has_window ? "LIBPROF_START and LIBPROF_STOP" : "MPI_Pcontrol",
      Count(calls + activities, activities == 0 ? "call" : "event"), Ranks(ranks)));
}

void NoteDropped(Run& run) {
  std::vector<uint32_t> ranks;
  uint64_t events = 0;
  const ProcessInfo* process = nullptr;
  bool short_of_room = false;
  for (const RankTrace& trace : run.ranks) {
    if (!trace.dropped) continue;
    process = &trace.process;
    short_of_room = short_of_room || trace.dropped->short_of_room;
    ranks.push_back(process->rank);
    events += trace.dropped->calls + trace.dropped->activities;
  }
  if (process == nullptr) return;
  std::string cause = "the size limit of " + Size(process->size_limit) + " (LIBPROF_LIMIT)";
  if (process->summary_mode) cause = "summary mode";
  if (short_of_room) cause = "to leave the job its disk, which had little room, the trace";
  run.warnings.push_back(fmt::format(
      "{} kept only the totals of {} of {}.\nThe totals by name and by rank cover them. The "
      "timeline, the messages, the GPUs' time and NCCL's table do not.",
      cause, Count(events, "event"), Ranks(ranks)));
}

// Only the leader gets them.
void IndexRanks(const std::vector<std::filesystem::path>& paths, std::optional<uint64_t> last_bytes,
                Executor& executor, Run& run) {
  constexpr size_t kMaxTasks = 256;
  const size_t tasks = std::min(paths.size(), kMaxTasks);
  executor.Begin("reading", paths.size());
  executor.Reduce(
      executor.Split(tasks),
      [&](size_t task) {
        std::vector<RankTrace> ranks;
        std::vector<std::string> warnings;
        for (size_t at = task * paths.size() / tasks; at < (task + 1) * paths.size() / tasks;
             ++at) {
          if (std::optional<RankTrace> trace = IndexRank(paths[at], last_bytes, warnings))
            ranks.push_back(std::move(*trace));
          executor.progress().Add(1);
        }
        return std::pair(PackRanks(ranks), std::move(warnings));
      },
      [&](auto share) {
        std::ranges::move(UnpackRanks(std::move(share.first)), std::back_inserter(run.ranks));
        std::ranges::move(share.second, std::back_inserter(run.warnings));
      });
}

void Arrange(Run& run) {
  if (run.ranks.empty()) {
    constexpr size_t kMaxNamed = 4;
    run.warnings.resize(std::min(run.warnings.size(), kMaxNamed));
    throw Error(
        fmt::format("{}\nNo usable trace is left in {}. Name another run, or profile again.",
                    fmt::join(run.warnings, "\n"), Show(run.folder)));
  }
  AssignRanks(run);
  FindDevices(run);
  FindOpenPeers(run);
  NoteMissingRanks(run);
}

// It needs the ranges' names.
void NoteWhatIsLacking(Run& run) {
  NoteFailures(run);
  NoteLosses(run);
  NoteEscapes(run);
  NotePauses(run);
  NoteDropped(run);
  NoteGpuLosses(run);
}

Run IndexRun(const std::vector<std::filesystem::path>& folders, bool ends_only,
             Executor& executor) {
  Run run;
  const auto paths = executor.OnLeader([&] {
    run.folder = folders.front();
    run.id = std::filesystem::canonical(run.folder).filename();
    std::vector<std::filesystem::path> all;
    for (const std::filesystem::path& folder : folders)
      std::ranges::move(TraceFiles(folder), std::back_inserter(all));
    return all;
  });
  std::optional<uint64_t> last_bytes;
  if (ends_only) last_bytes = std::max(kMinEndBytes, kEndBytesOfRun / (paths.size() + 1));
  IndexRanks(paths, last_bytes, executor, run);
  if (executor.leads()) Arrange(run);
  executor.ShareRun(run);
  ReadDefinitions(run, executor);
  if (executor.leads() && !ends_only) NoteWhatIsLacking(run);
  return run;
}

}  // namespace

Run LoadRun(const std::vector<std::filesystem::path>& folders, Executor& executor) {
  return IndexRun(folders, false, executor);
}

Run LoadEndOfRun(const std::vector<std::filesystem::path>& folders, Executor& executor) {
  return IndexRun(folders, true, executor);
}

}  // namespace libprof
