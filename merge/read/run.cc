#include "merge/read/run.h"

#include <fmt/format.h>

#include <map>

#include "merge/base/error.h"
#include "merge/base/words.h"
#include "merge/read/locate.h"
#include "merge/read/rank_index.h"
#include "merge/read/worlds.h"
#include "proto/format.h"

namespace libprof {
namespace {

bool HasOwnName(const RankTrace& trace) {
  return trace.path.filename() ==
         RankStem(trace.process.rank, trace.process.world) + std::string(kTraceSuffix);
}

// Keeps the launch that most traces belong to, and one trace of each of its ranks.
void DropStrangers(Run& run) {
  const auto place_of = [](const RankTrace& trace) {
    return std::pair(trace.process.world, trace.process.rank);
  };
  std::ranges::stable_sort(run.ranks, {}, [&](const RankTrace& trace) {
    return std::pair(place_of(trace), !HasOwnName(trace));
  });
  std::map<uint64_t, size_t> votes;
  uint64_t launch = run.ranks.front().process.launch_id;
  for (const RankTrace& trace : run.ranks) {
    if (++votes[trace.process.launch_id] > votes[launch]) launch = trace.process.launch_id;
  }

  std::vector<RankTrace> kept;
  for (RankTrace& trace : run.ranks) {
    const bool same_world = !kept.empty() && kept.back().process.world == trace.process.world;
    if (trace.process.launch_id != launch ||
        (same_world && kept.back().process.world_size != trace.process.world_size)) {
      run.warnings.push_back(fmt::format(
          "{} is from another launch and was left out. Move it to its own run.", Show(trace.path)));
    } else if (same_world && kept.back().process.rank == trace.process.rank) {
      run.warnings.push_back(fmt::format("{} is a second trace of rank {} and was left out.",
                                         Show(trace.path), trace.process.rank));
    } else {
      kept.push_back(std::move(trace));
    }
  }
  run.ranks = std::move(kept);
}

void NoteMissingRanks(Run& run) {
  for (uint32_t rank = 0; rank < run.world_size; ++rank) {
    if (!run.Find(static_cast<int32_t>(rank))) run.missing_ranks.push_back(rank);
  }
  if (run.missing_ranks.empty()) return;
  run.warnings.push_back(
      fmt::format("{} left no usable trace; the results cover the other {}.\n"
                  "Every rank needs the preload: launch with `prof run`. If ranks wrote to "
                  "node-local disks, name all their folders.",
                  Ranks(run.missing_ranks), Count(run.ranks.size())));
}

void NoteLosses(Run& run) {
  std::vector<uint32_t> unfinished;
  std::vector<uint32_t> cut_short;
  std::vector<uint32_t> losers;
  uint64_t lost = 0;
  for (const RankTrace& trace : run.ranks) {
    if (!trace.finished)
      (trace.tail_unknown ? cut_short : unfinished).push_back(trace.process.rank);
    if (trace.lost_calls != 0) losers.push_back(trace.process.rank);
    lost += trace.lost_calls;
  }
  if (!unfinished.empty()) {
    run.warnings.push_back(fmt::format(
        "{} did not finish MPI_Finalize: still running, aborted or killed. The calls completed so "
        "far are included.",
        Ranks(unfinished)));
  }
  if (!cut_short.empty()) {
    run.warnings.push_back(fmt::format(
        "the trace of {} stops early, and no usable {} file holds the rest. If the run was "
        "copied, copy its whole folder.",
        Ranks(cut_short), kBuffersSuffix));
  }
  if (lost != 0) {
    run.warnings.push_back(
        fmt::format("the totals lack {} of {}, which could not be recorded or read.",
                    Count(lost, "call"), Ranks(losers)));
  }
}

void NotePauses(Run& run) {
  std::vector<uint32_t> ranks;
  uint64_t calls = 0;
  for (const RankTrace& trace : run.ranks) {
    if (trace.paused_calls != 0) ranks.push_back(trace.process.rank);
    calls += trace.paused_calls;
  }
  if (calls == 0) return;
  run.warnings.push_back(
      fmt::format("MPI_Pcontrol left out {} of {}. Messages with one end in a pause are unmatched.",
                  Count(calls, "call"), Ranks(ranks)));
}

}  // namespace

std::optional<uint32_t> Run::Find(int32_t rank) const {
  if (rank < 0) return std::nullopt;
  const auto wanted = static_cast<uint32_t>(rank);
  if (wanted < ranks.size() && ranks[wanted].process.rank == wanted) return wanted;
  const auto found = std::ranges::lower_bound(
      ranks, wanted, {}, [](const RankTrace& trace) { return trace.process.rank; });
  if (found == ranks.end() || found->process.rank != wanted) return std::nullopt;
  return static_cast<uint32_t>(found - ranks.begin());
}

uint64_t Run::ChunkBytes() const {
  uint64_t bytes = 0;
  for (const RankTrace& rank : ranks) {
    for (const ThreadTrace& thread : rank.threads) {
      for (const ChunkPlace& chunk : thread.chunks) bytes += chunk.bytes;
    }
  }
  return bytes;
}

Run LoadRun(const std::vector<std::filesystem::path>& folders) {
  Run run;
  run.folder = folders.front();
  run.id = std::filesystem::canonical(run.folder).filename();
  for (const std::filesystem::path& folder : folders) {
    for (const std::filesystem::path& path : TraceFiles(folder)) {
      if (std::optional<RankTrace> trace = IndexRank(path, run.warnings)) {
        run.ranks.push_back(std::move(*trace));
      }
    }
  }
  if (run.ranks.empty()) {
    constexpr size_t kMaxNamed = 4;
    run.warnings.resize(std::min(run.warnings.size(), kMaxNamed));
    throw Error(
        fmt::format("{}\nNo usable trace is left in {}. Name another run, or profile again.",
                    fmt::join(run.warnings, "\n"), Show(run.folder)));
  }
  DropStrangers(run);
  JoinWorlds(run);
  NoteMissingRanks(run);
  NoteLosses(run);
  NotePauses(run);
  return run;
}

}  // namespace libprof
