#include "merge/analyse/activities/gpu_waits.h"

namespace libprof {
namespace {

// The GPU's clock and the host's are matched only so well.
constexpr int64_t kSlackNs = 2000;

}  // namespace

// After a change, another stream may be the last.
void GpuWaits::LinkStreams(Rank& rank, const Running& call) {
  for (const auto& [stream, end_ns] : rank.ends_ns) {
    waits_.links(shard_).Add({call.begin_ns, std::min(end_ns, call.end_ns - kSlackNs), call.track,
                              stream, 0, WaitKind::kGpu});
  }
  rank.ends_ns.clear();
}

void GpuWaits::Advance(Rank& rank, int64_t to_ns) {
  for (; !rank.running.empty() && rank.running.top().end_ns <= to_ns; rank.running.pop()) {
    const Running& ended = rank.running.top();
    if (!ended.is_call) {
      rank.last_done = ended;
      rank.ends_ns[ended.track] = ended.end_ns;
    } else if (rank.last_done) {
      if (ended.awaits_all_streams) LinkStreams(rank, ended);
      waits_.Add(shard_, {ended.begin_ns, std::min(rank.last_done->end_ns, ended.end_ns - kSlackNs),
                          ended.track, rank.last_done->track, 0, WaitKind::kGpu});
    }
  }
}

void GpuWaits::OnCall(uint32_t track, const JoinedActivity& call) {
  const CudaInfo& info = catalog_.CudaInfoOf(call.name);
  if (!info.blocks) return;
  Rank& rank = ranks_[tracks_[track].rank];
  Advance(rank, call.begin_ns);
  rank.running.push({call.end_ns + kSlackNs, true, call.begin_ns, track, info.awaits_all_streams});
}

void GpuWaits::OnWork(uint32_t track, const JoinedActivity& work) {
  const uint32_t rank_index = tracks_[track].rank;
  Rank& rank = ranks_[rank_index];
  Advance(rank, work.begin_ns);
  Wait idle{.begin_ns = tracks_[track].end_ns,
            .until_ns = kLongAgoNs,
            .track = track,
            .kind = WaitKind::kIdleStream};
  if (tracks_[track].IsEmpty()) {
    idle.begin_ns = std::min(work.call ? work.call->begin_ns : kNeverNs, work.begin_ns) - 1;
    tracks_[track].Cover(idle.begin_ns, idle.begin_ns);
  }
  if (work.call) {
    const JoinedActivity::Call& call = *work.call;
    idle.cause = tracks_.OfOsThread(rank_index, call.acting_thread);
    // A copy may hold its call until it is done.
    const bool holds_call =
        work.shape.kind == ActivityKind::kCopy && work.end_ns <= call.end_ns + kSlackNs;
    // Work often begins before its call returns. The replay must then settle this wait before those
    // of other ranks for that begin.
    idle.until_ns = std::min(holds_call ? call.begin_ns : call.end_ns, work.begin_ns - 1);
    waits_.Add(shard_, idle);
    if (holds_call) {
      waits_.Add(shard_, {call.begin_ns, std::min(work.end_ns, call.end_ns), idle.cause, track, 0,
                          WaitKind::kGpu});
    }
  }
  if (rank.last_done && rank.last_done->track != track &&
      rank.last_done->end_ns > std::max(idle.until_ns, idle.begin_ns)) {
    idle.until_ns = std::min(rank.last_done->end_ns, work.begin_ns - 1);
    idle.cause = rank.last_done->track;
    waits_.Add(shard_, idle);
  }
  rank.running.push({work.end_ns, false, work.begin_ns, track});
}

void GpuWaits::OnNccl(const NcclMatch& match) {
  const auto track = [&](const NcclPart& part) {
    return tracks_.OfStream(part.rank, part.operation.device, part.operation.stream);
  };
  const NcclPart& last = match.Last();
  const NcclOperation& operation = last.operation;
  // The high bit keeps it apart from MPI's.
  const uint32_t group = IsPointToPoint(operation.function)
                             ? 0
                             : static_cast<uint32_t>(operation.communicator) | uint32_t{1} << 31;
  LinkLog& links = waits_.links(shard_);
  const bool is_linked = operation.has_kernel && links.Begin(last.begin_ns);
  for (const NcclPart& part : match.parts) {
    if (!part.operation.has_kernel) continue;
    const Wait wait{part.begin_ns, std::min(last.begin_ns, part.end_ns),
                    track(part),   track(last),
                    group,         WaitKind::kNccl};
    waits_.AddUnlinked(shard_, wait);
    if (is_linked) links.Enter(wait.track, wait.begin_ns);
    if (is_linked && last.begin_ns <= part.end_ns) links.Leave(wait, HopsAmong(match.parts.size()));
  }
}

void GpuWaits::Finish() {
  for (auto& [index, rank] : ranks_) Advance(rank, kNeverNs);
  ranks_.clear();
}

}  // namespace libprof
