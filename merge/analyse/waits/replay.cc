#include "merge/analyse/waits/replay.h"

#include <bit>

#include "merge/analyse/waits/group_replay.h"

namespace libprof {
namespace {

// How many entries each track's History may hold. The tracks share a fixed budget.
size_t HistoryEntries(const Tracks& tracks) {
  constexpr size_t kOfAllTracks = size_t{1} << 20;
  return std::bit_floor(
      std::clamp<size_t>(kOfAllTracks / std::max<size_t>(tracks.CountUsed(), 1), 256, 16384));
}

// Each epoch visits every track, so it must have several waits for each.
std::vector<int64_t> EndsOfEpochs(const Dependencies& found) {
  const size_t waits = std::max<size_t>(4096, size_t{16} * found.tracks.size());
  const size_t marks = waits / Dependencies::kWaitsInMark;
  std::vector<int64_t> ends_ns;
  for (size_t at = marks; at < found.marks_ns.size(); at += marks)
    ends_ns.push_back(found.marks_ns[at]);
  ends_ns.push_back(kNeverNs);
  return ends_ns;
}

void Merge(GroupResults own, Profile& profile, Replayed& replayed) {
  for (const auto& [row, times] : own.rows) {
    profile[row].own_ns = times.own_ns;
    profile[row].critical_ns = times.critical_ns;
    profile[row].wait_ns = times.wait_ns;
    profile[row].passes = times.passes.ToSpread();
  }
  for (const auto& [row, caused] : own.caused) {
    AddTime(profile[row].caused_ns, caused.ns);
    AddTime(profile[row].gpu_caused_ns, caused.gpu_ns);
  }
  for (const auto& [track, times] : own.tracks) replayed.tracks[track] = times;
  replayed.waits.insert(replayed.waits.end(), own.waits.begin(), own.waits.end());
  replayed.samples.Merge(std::move(own.samples));
  std::ranges::move(own.track_windows, std::back_inserter(replayed.track_windows));
}

}  // namespace

Replayed Replay(const Job& job, const Dependencies& found, Profile* profile,
                const std::vector<uint32_t>& stack_kinds,
                std::function<std::unique_ptr<TrackObserver>(uint32_t)> observer_of,
                ChartBuilder* chart) {
  Executor& executor = job.executor;
  const RowIndex rows = executor.OnLeader([&] { return profile->index(); });
  ReplayState all{job,
                  found,
                  rows,
                  std::move(observer_of),
                  chart,
                  HistoryEntries(found.tracks),
                  stack_kinds,
                  std::vector<RowTimes>(rows.locations.size()),
                  std::vector<TrackTimes>(found.tracks.size())};
  ReplayShuffles shuffles(job);
  const Tasks& tasks = job.sharding.groups;
  std::vector<std::unique_ptr<GroupReplay>> groups(tasks.size());
  executor.ForEach(tasks, [&](uint32_t group) {
    groups[group] = std::make_unique<GroupReplay>(all, shuffles, group);
  });

  executor.Begin("finding causes", job.run.ChunkBytes());
  for (const int64_t end_ns : EndsOfEpochs(found)) {
    executor.ForEach(tasks, [&](uint32_t group) { groups[group]->BeginEpoch(end_ns); });
    shuffles.waits.Exchange();
    executor.ForEach(tasks, [&](uint32_t group) { groups[group]->FirstRound(); });
    while (shuffles.histories.Exchange())
      executor.ForEach(tasks, [&](uint32_t group) { groups[group]->NextRound(); });
  }

  Replayed replayed{std::vector<TrackTimes>(found.tracks.size())};
  executor.Reduce(
      tasks, [&](uint32_t group) { return std::exchange(groups[group], nullptr)->Finish(); },
      [&](GroupResults own) { Merge(std::move(own), *profile, replayed); });
  std::ranges::sort(replayed.waits, {}, [](const WaitTotal& total) {
    return std::tuple(-total.time_ns, total.rank, total.caused_by, total.kind);
  });
  std::ranges::sort(replayed.track_windows, {}, [](const TrackWindow& track_window) {
    return std::pair(track_window.window, track_window.track);
  });
  return replayed;
}

}  // namespace libprof
