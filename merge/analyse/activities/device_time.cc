#include "merge/analyse/activities/device_time.h"

namespace libprof {

// Stops early where the device falls idle.
void DeviceSweep::Advance(State& state, int64_t to_ns, DeviceTime& time) {
  const auto reach = [&](int64_t until_ns) {
    return std::max(std::min(until_ns, to_ns), state.now_ns) - state.now_ns;
  };
  const auto take = [&](int64_t until_ns, int64_t& total_ns) {
    const int64_t ns = reach(until_ns);
    total_ns += ns;
    state.now_ns += ns;
  };
  time.overlap_ns += reach(std::min(state.compute_ns, state.nccl_ns));
  take(state.compute_ns, time.compute_ns);
  take(state.nccl_ns, time.nccl_ns);
  take(state.other_communication_ns, time.other_communication_ns);
  take(state.copy_ns, time.copy_ns);
}

void DeviceSweep::Explain(uint32_t rank, const JoinedActivity& work, const Interval& time,
                          DeviceTime::Idle& idle) {
  const auto [since_ns, until_ns] = time;
  if (!work.call) {
    idle.unknown_ns += until_ns - since_ns;
    return;
  }
  const JoinedActivity::Call& call = *work.call;
  const int64_t called_ns = std::clamp(call.begin_ns, since_ns, until_ns);
  const int64_t returned_ns = std::clamp(call.end_ns, called_ns, until_ns);
  idle.launch_ns += returned_ns - called_ns;
  idle.queued_ns += until_ns - returned_ns;
  if (called_ns == since_ns) return;

  MpiTime& mpi = mpi_.try_emplace({rank, call.thread, work.shape.device}, run_.ranks[rank],
                                  call.thread, mpi_context_)
                     .first->second;
  const int64_t waited_ns = called_ns - since_ns;
  const int64_t mpi_ns = std::min(mpi.Between(since_ns, called_ns), waited_ns);
  idle.mpi_ns += mpi_ns;
  if (const std::optional<GpuStatus>& gpu = run_.ranks[rank].activities.gpu;
      gpu && gpu->kernels_only) {
    idle.host_or_cuda_ns += waited_ns - mpi_ns;
    return;
  }
  const int64_t cuda_ns =
      std::min(cuda_[{rank, call.thread}].Between(since_ns, called_ns), waited_ns - mpi_ns);
  idle.cuda_ns += cuda_ns;
  idle.host_ns += waited_ns - mpi_ns - cuda_ns;
}

DeviceSweep::Gaps& DeviceSweep::GapsOf(uint32_t device) {
  const auto [entry, added] = gaps_.try_emplace(device);
  Gaps& gaps = entry->second;
  if (!added) return gaps;
  for (const uint32_t rank : run_.devices[device].ranks) {
    const RankTrace& trace = run_.ranks[rank];
    if (!trace.activities.gpu || trace.activities.gpu->gap_reason.empty()) continue;
    gaps.from_ns = std::min(gaps.from_ns, trace.scale.Time(trace.GapTicks()));
  }
  return gaps;
}

void DeviceSweep::Add(uint32_t rank, const JoinedActivity& activity) {
  if (activity.IsCall()) {
    cuda_[{rank, activity.shape.thread}].Add(activity.begin_ns, activity.end_ns, activity.BusyNs());
  }
  if (activity.shape.kind == ActivityKind::kGap) {
    for (const auto& [ordinal, device] : run_.ranks[rank].activities.devices) {
      GapsOf(device).until_ns = std::max(GapsOf(device).until_ns, activity.end_ns);
    }
  }
  if (!activity.IsWork()) return;
  const int64_t begin_ns = activity.begin_ns;
  State& state = states_
                     .try_emplace(activity.shape.device,
                                  State{begin_ns, begin_ns, begin_ns, begin_ns, begin_ns})
                     .first->second;
  DeviceTime& time = times_[activity.shape.device];
  Advance(state, begin_ns, time);
  if (state.now_ns < begin_ns) {
    // The device was not idle where its work was dropped or not traced. That time is no part of its
    // span.
    const RankTrace& trace = run_.ranks[rank];
    const Gaps& gaps = GapsOf(activity.shape.device);
    const bool in_gap =
        state.now_ns < gaps.until_ns || begin_ns > gaps.from_ns ||
        (trace.dropped && state.now_ns < trace.scale.Time(trace.dropped->end_ticks) &&
         begin_ns > trace.scale.Time(trace.dropped->begin_ticks));
    if (!in_gap) {
      scope_.Counted(rank).ForParts(state.now_ns, begin_ns, [&](const Interval& idle) {
        Explain(rank, activity, idle, time.idle);
      });
    }
    state.now_ns = begin_ns;
  }
  const ActivityKind kind = activity.shape.kind;
  int64_t& communication_ns =
      activity.is_nccl_kernel ? state.nccl_ns : state.other_communication_ns;
  int64_t& kernels_ns = activity.communicates ? communication_ns : state.compute_ns;
  int64_t& until_ns =
      kind == ActivityKind::kCopy || kind == ActivityKind::kSet ? state.copy_ns : kernels_ns;
  until_ns = std::max(until_ns, activity.end_ns);
}

void DeviceSweep::Finish() {
  for (auto& [device, state] : states_) {
    Advance(state, std::numeric_limits<int64_t>::max(), times_[device]);
  }
}

}  // namespace libprof
