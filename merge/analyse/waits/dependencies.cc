#include "merge/analyse/waits/dependencies.h"

#include "merge/analyse/tally.h"

namespace libprof {

DependencyFinder::DependencyFinder(const Run& run, Catalog& catalog, Dependencies& found)
    : run_(run),
      catalog_(catalog),
      found_(found),
      roles_(catalog),
      waits_(found.lanes.size() + run.devices.size()),
      messages_(run, found.lanes, roles_, waits_),
      collectives_(run, catalog, found.lanes, roles_, waits_),
      gpu_(catalog, found.lanes, waits_) {}

void DependencyFinder::Share(Courier& courier) {
  waits_.Share(courier);
  messages_.Share(courier);
  collectives_.Share(courier);
}

void DependencyFinder::OnEvent(uint32_t rank, const RunEvent& event) {
  Lane& lane = found_.lanes[found_.lanes.OfThread(rank, event.thread)];
  lane.Cover(event.begin_ns, event.end_ns);
  if (event.kind == Event::Kind::kUnfinished) return;
  for (const PollCount& polls : event.polls) {
    AddTime(lane.busy_ns, run_.ranks[rank].scale.Length(polls.ticks));
  }
  if (event.kind == Event::Kind::kCall) {
    const Shape& shape = event.steps.front().shape;
    if (shape.action != Action::kStartup) {
      ++lane.calls;
      AddTime(lane.busy_ns, event.end_ns - event.begin_ns - event.inner_ns);
    } else if (catalog_.FunctionAt(shape.site).ends_with("inalize")) {
      lane.finalizes_ns = event.begin_ns;
    } else if (!lane.started_ns) {
      lane.started_ns = event.end_ns;
    }
  }
  for (const Step& step : event.steps) {
    const Action action = step.shape.action;
    if (action == Action::kCollective) {
      collectives_.OnStep(rank, event, step);
    } else if (action == Action::kSend || action == Action::kReceive || action == Action::kProbe) {
      messages_.OnStep(rank, event, step);
    }
  }
}

void DependencyFinder::OnActivity(uint32_t rank, const JoinedActivity& activity) {
  const ActivityKind kind = activity.shape.kind;
  if (activity.IsWork()) return AddWork(rank, activity);
  if (kind == ActivityKind::kSample) return AddSample(rank, activity);
  if (kind == ActivityKind::kRange) {
    found_.ranges.Add(rank, {activity.begin_ns, activity.end_ns, activity.name});
    found_.range_names.insert(activity.name);
  } else if (!activity.IsCall()) {
    return;
  }
  const uint32_t index = found_.lanes.OfOsThread(rank, activity.shape.thread);
  Lane& lane = found_.lanes[index];
  lane.Cover(activity.begin_ns, activity.end_ns);
  if (!activity.IsCall()) return;
  if (!lane.thread) AddTime(lane.busy_ns, activity.duration_ns);
  gpu_.OnCall(index, activity);
}

void DependencyFinder::AddWork(uint32_t rank, const JoinedActivity& work) {
  const uint32_t index = found_.lanes.OfStream(rank, work.shape.device, work.shape.stream);
  gpu_.OnWork(index, work);
  Lane& lane = found_.lanes[index];
  lane.Cover(work.begin_ns, work.end_ns);
  ++lane.calls;
  AddTime(lane.busy_ns, work.duration_ns);
  uint32_t name = work.name;
  if (work.shape.kind == ActivityKind::kCopy) name = catalog_.InternText("(copy)");
  if (work.shape.kind == ActivityKind::kSet) name = catalog_.InternText("(memset)");
  if (work.shape.kind == ActivityKind::kGraph) name = catalog_.InternText("(graph)");
  found_.work.Add(index, {work.begin_ns, work.end_ns, name});
  if (work.is_nccl_kernel) return;
  int64_t& until_ns = computes_until_ns_.try_emplace(rank, kLongAgoNs).first->second;
  found_.gpu_compute_ns[rank] +=
      std::max(work.end_ns, until_ns) - std::max(work.begin_ns, until_ns);
  until_ns = std::max(until_ns, work.end_ns);
}

// A thread that makes no MPI call, such as one of OpenMP's, works for the one that does.
void DependencyFinder::AddSample(uint32_t rank, const JoinedActivity& sample) {
  constexpr uint64_t kMaxPeriodNs = 1'000'000'000;
  Lanes& lanes = found_.lanes;
  std::optional<uint32_t> lane = lanes.FindOsThread(rank, sample.shape.thread);
  if (!lane || !lanes[*lane].thread) lane = lanes.Main(rank);
  if (!lane) lane = lanes.OfOsThread(rank, run_.ranks[rank].process.pid);
  lanes[*lane].Cover(sample.begin_ns - 1, sample.begin_ns);
  found_.samples.Add(
      *lane,
      {sample.begin_ns, sample.begin_ns + static_cast<int64_t>(std::min(sample.id, kMaxPeriodNs)),
       static_cast<uint32_t>(sample.value)});
}

void DependencyFinder::Finish() {
  gpu_.Finish();
  found_.waits = waits_.Finish();
  FindCriticalPath();
}

// Back from the last to enter MPI_Finalize, and at each wait over to the lane that ended it.
void DependencyFinder::FindCriticalPath() {
  const Lanes& lanes = found_.lanes;
  const bool finished = std::ranges::all_of(run_.ranks, &RankTrace::finished);
  std::optional<Hop> last;
  std::pair<bool, int64_t> latest(false, kLongAgoNs);
  for (uint32_t index = 0; index < lanes.size(); ++index) {
    const Lane& lane = lanes[index];
    const std::pair end(finished && lane.finalizes_ns, lane.finalizes_ns.value_or(lane.end_ns));
    if (lane.IsEmpty() || end <= latest) continue;
    latest = end;
    last = {0, end.second, index};
  }
  if (!last) return;
  Hop hop = *last;
  for (const WaitState& wait : found_.waits.Backwards(0)) {
    if (wait.lane != hop.lane || wait.until_ns > hop.end_ns) continue;
    hop.begin_ns = wait.until_ns;
    if (hop.begin_ns < hop.end_ns) found_.path.Add(0, hop);
    hop = {0, wait.until_ns, wait.cause};
  }
  hop.begin_ns = lanes[hop.lane].started_ns.value_or(lanes[hop.lane].begin_ns);
  if (hop.begin_ns < hop.end_ns) found_.path.Add(0, hop);
}

}  // namespace libprof
