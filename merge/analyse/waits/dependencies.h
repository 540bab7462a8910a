// The first pass of the analysis: who waited for whom, and the critical path through that.
#pragma once

#include "merge/analyse/waits/collective_waits.h"
#include "merge/analyse/waits/gpu_waits.h"
#include "merge/analyse/waits/message_waits.h"

namespace libprof {

// A stretch of time, and the Catalog's text or stack for what happened in it.
struct NamedSpan {
  int64_t begin_ns = 0;
  int64_t end_ns = 0;
  uint32_t id = 0;
};

// A stretch of the critical path.
struct Hop {
  int64_t begin_ns = 0;
  int64_t end_ns = 0;
  uint32_t lane = 0;
};

struct Dependencies {
  explicit Dependencies(const Run& run)
      : lanes(run), work(run.ranks.size()), ranges(run.ranks.size()), samples(run.ranks.size()) {}

  Lanes lanes;
  // Each list is in the order that they began.
  ScratchLog<NamedSpan> work;     // By lane.
  ScratchLog<NamedSpan> ranges;   // By rank.
  ScratchLog<NamedSpan> samples;  // By lane. Each lasts as long as the CPU time that it stands for.
  std::set<uint32_t> range_names;
  // For each rank, how long its GPUs ran anything but NCCL's kernels.
  std::map<uint32_t, int64_t> gpu_compute_ns;

  WaitLog waits;         // As WaitSorter::Finish gives them.
  ScratchLog<Hop> path;  // List 0, from its end backwards.
};

// It is shown the sweep of MPI's events, and after that the activities.
class DependencyFinder {
 public:
  DependencyFinder(const Run& run, Catalog& catalog, Dependencies& found);

  // Before a sweep that a team shares.
  void Share(Courier& courier);
  void OnEvent(uint32_t rank, const RunEvent& event);
  void EndSweep() { collectives_.Finish(); }
  MessageWaits& messages() { return messages_; }
  void OnActivity(uint32_t rank, const JoinedActivity& activity);
  void OnNccl(const NcclMatch& match) { gpu_.OnNccl(match); }
  void Finish();

 private:
  void AddWork(uint32_t rank, const JoinedActivity& work);
  void AddSample(uint32_t rank, const JoinedActivity& sample);
  void FindCriticalPath();

  const Run& run_;
  Catalog& catalog_;
  Dependencies& found_;
  SiteRoles roles_;
  WaitSorter waits_;
  MessageWaits messages_;
  CollectiveWaits collectives_;
  GpuWaits gpu_;
  std::map<uint32_t, int64_t> computes_until_ns_;  // By rank.
};

}  // namespace libprof
