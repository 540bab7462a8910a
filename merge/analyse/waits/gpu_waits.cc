#include "merge/analyse/waits/gpu_waits.h"

namespace libprof {
namespace {

// The GPU's clock and the host's are matched only so well.
constexpr int64_t kSlackNs = 2000;

}  // namespace

bool GpuWaits::Blocks(uint32_t name) {
  if (name >= blocking_.size()) blocking_.resize(name + 1);
  std::optional<bool>& known = blocking_[name];
  if (!known) {
    const std::string& text = catalog_.text(name);
    const auto has = [&](std::string_view part) { return text.find(part) != std::string::npos; };
    known = has("Synchronize") || (has("Free") && !has("Async"));
  }
  return *known;
}

void GpuWaits::Advance(Rank& rank, int64_t to_ns) {
  for (; !rank.running.empty() && rank.running.top().end_ns <= to_ns; rank.running.pop()) {
    const Running& ended = rank.running.top();
    if (!ended.is_call) {
      rank.last_done = ended;
    } else if (rank.last_done) {
      waits_.Add({ended.begin_ns, std::min(rank.last_done->end_ns, ended.end_ns - kSlackNs),
                  ended.lane, rank.last_done->lane, 0, WaitKind::kGpu});
    }
  }
}

void GpuWaits::OnCall(uint32_t lane, const JoinedActivity& call) {
  if (!Blocks(call.name)) return;
  Rank& rank = ranks_[lanes_[lane].rank];
  Advance(rank, call.begin_ns);
  rank.running.push({call.end_ns + kSlackNs, true, call.begin_ns, lane});
}

void GpuWaits::OnWork(uint32_t lane, const JoinedActivity& work) {
  const uint32_t rank_index = lanes_[lane].rank;
  Rank& rank = ranks_[rank_index];
  Advance(rank, work.begin_ns);
  WaitState idle{.begin_ns = lanes_[lane].end_ns,
                 .until_ns = kLongAgoNs,
                 .lane = lane,
                 .kind = WaitKind::kIdleStream};
  if (lanes_[lane].IsEmpty()) {
    idle.begin_ns = std::min(work.call ? work.call->begin_ns : kNeverNs, work.begin_ns) - 1;
    lanes_[lane].Cover(idle.begin_ns, idle.begin_ns);
  }
  if (work.call) {
    const JoinedActivity::Call& call = *work.call;
    idle.cause = lanes_.OfOsThread(rank_index, call.thread);
    // A copy may hold its call until it is done.
    const bool holds_call =
        work.shape.kind == ActivityKind::kCopy && work.end_ns <= call.end_ns + kSlackNs;
    idle.until_ns = std::min(holds_call ? call.begin_ns : call.end_ns, work.begin_ns);
    if (holds_call) {
      waits_.Add(
          {call.begin_ns, std::min(work.end_ns, call.end_ns), idle.cause, lane, 0, WaitKind::kGpu});
    }
  }
  if (rank.last_done && rank.last_done->lane != lane && rank.last_done->end_ns > idle.until_ns) {
    idle.until_ns = rank.last_done->end_ns;
    idle.cause = rank.last_done->lane;
  }
  waits_.Add(idle);
  rank.running.push({work.end_ns, false, work.begin_ns, lane});
}

void GpuWaits::OnNccl(const NcclMatch& match) {
  const auto timed = [](const NcclPart& part) { return part.operation.has_kernel; };
  const auto lane = [&](const NcclPart& part) {
    return lanes_.OfStream(part.rank, part.operation.device, part.operation.stream);
  };
  const NcclPart& last = *std::ranges::max_element(
      match.parts, {}, [&](const NcclPart& part) { return std::pair(timed(part), part.begin_ns); });
  const NcclOperation& operation = last.operation;
  // The high bit keeps it apart from MPI's.
  const uint32_t group = IsPointToPoint(operation.function)
                             ? 0
                             : static_cast<uint32_t>(operation.communicator) | uint32_t{1} << 31;
  for (const NcclPart& part : match.parts) {
    if (!timed(part)) continue;
    waits_.Add({part.begin_ns, std::min(last.begin_ns, part.end_ns), lane(part), lane(last), group,
                WaitKind::kNccl});
  }
}

void GpuWaits::Finish() {
  for (auto& [index, rank] : ranks_) Advance(rank, kNeverNs);
  ranks_.clear();
}

}  // namespace libprof
