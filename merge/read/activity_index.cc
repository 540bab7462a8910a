#include "merge/read/activity_index.h"

#include "merge/base/symbols.h"

namespace libprof {
namespace {

GpuStatus FromMessage(const pb::GpuStatus& message) {
  GpuStatus status{.unavailable = message.unavailable(),
                   .cupti_version = message.cupti_version(),
                   .dropped = message.dropped(),
                   .untimed = message.untimed(),
                   .gap_monotonic_ns = message.gap_monotonic_ns(),
                   .gap_reason = message.gap_reason(),
                   .ended = message.ended(),
                   .pool_owner = message.pool_owner(),
                   .gap_is_pause = message.gap_is_pause(),
                   .flaws = {message.flaws().begin(), message.flaws().end()},
                   .pauses = {message.pauses().begin(), message.pauses().end()},
                   .kernels_only = message.kernels_only(),
                   .unfinished_count = message.unfinished_count()};
  for (const pb::Device& device : message.devices()) {
    status.devices.push_back({device.ordinal(), device.uuid(), device.name(),
                              device.threads_per_processor(), device.blocks_per_processor(),
                              device.registers_per_processor(), device.shared_bytes_per_processor(),
                              device.reserved_shared_bytes(), device.processors(),
                              device.clock_khz(), device.capability_major(),
                              device.capability_minor(), device.memory_bytes_per_s()});
  }
  for (const pb::UnfinishedWork& work : message.unfinished()) {
    const ActivityKind kind = Within(work.kind(), ActivityKind::kGraph);
    if (!IsWork(kind)) continue;
    status.unfinished.push_back(
        {kind, work.name(), work.device(), work.stream(), work.monotonic_ns(), work.queued()});
  }
  status.unfinished_count = std::max<uint64_t>(status.unfinished_count, status.unfinished.size());
  return status;
}

// A TickScale the other way round: it takes nanoseconds, and gives ticks.
TickScale TicksSinceStart(const RankTrace& trace) {
  const ClockPoint& start = trace.process.start;
  const auto since = [](uint64_t value, uint64_t origin) {
    return TickScale::Clamp(static_cast<double>(static_cast<int64_t>(value - origin)));
  };
  std::vector<TickScale::Knot> knots{{0, 0}};
  for (const ClockPoint& point : trace.clock_points) {
    const TickScale::Knot knot{since(point.monotonic_ns, start.monotonic_ns),
                               since(point.ticks, start.ticks)};
    if (knot.ticks > knots.back().ticks && knot.ns > knots.back().ns) knots.push_back(knot);
  }
  const TickScale::Knot last = knots.back();
  return {start.monotonic_ns, knots,
          last.ticks != 0 ? static_cast<double>(last.ns) / static_cast<double>(last.ticks) : 1};
}

}  // namespace

void ActivityIndexer::Add(const pb::Activities& frame, FileRange place) {
  const auto has = [&](ActivityKind kind) {
    return std::ranges::count(frame.shapes(), static_cast<uint32_t>(kind),
                              &pb::ActivityShape::kind) != 0;
  };
  activities_.has_openmp = activities_.has_openmp || has(ActivityKind::kParallelRegion);
  Source& source = sources_[frame.source()];
  source.frames.try_emplace(frame.sequence(),
                            Frame{{std::move(place), frame.records()},
                                  frame.monotonic(),
                                  frame.earliest(),
                                  frame.latest(),
                                  has(ActivityKind::kSample) || has(ActivityKind::kCpuSample)});
  source.made = std::max(source.made, frame.records_before() + frame.records());
  unrecorded_ = std::max(unrecorded_, frame.unrecorded());
  activities_.paused = std::max(activities_.paused, frame.paused());
  if (const std::pair from(frame.source(), frame.sequence());
      frame.has_gpu() && from >= status_from_) {
    status_from_ = from;
    activities_.gpu = FromMessage(frame.gpu());
  }
  for (const pb::ActivityShape& shape : frame.shapes()) {
    if (shape.kind() != static_cast<uint32_t>(ActivityKind::kNcclOperation)) continue;
    activities_.memberships.insert(
        {shape.communicator(), shape.members(), shape.member_plus_one()});
    activities_.has_captures = activities_.has_captures || shape.graph() != 0;
  }
}

bool ActivityIndexer::HasLater(const pb::Activities& frame) const {
  const auto source = sources_.find(frame.source());
  return source != sources_.end() &&
         source->second.frames.upper_bound(frame.sequence()) != source->second.frames.end();
}

void ActivityIndexer::AddEnding(const pb::Ending& ending) {
  NoteMade(ending.activities());
  activities_.paused = std::max(activities_.paused, ending.paused_activities());
  unrecorded_ = std::max(unrecorded_, ending.unrecorded_activities());
}

void ActivityIndexer::Finish(RankTrace& trace) {
  trace.ticks_since_start = TicksSinceStart(trace);
  uint64_t made = 0;
  uint64_t kept = trace.dropped ? trace.dropped->activities : 0;
  for (auto& [index, source] : sources_) {
    made += source.made;
    for (auto& [sequence, frame] : source.frames) {
      if (frame.place.records == 0) continue;
      const bool monotonic = frame.monotonic;
      const auto ticks = [&](uint64_t time) { return monotonic ? trace.TicksAt(time) : time; };
      kept += frame.place.records;
      frame.place.earliest_ticks = ticks(frame.earliest);
      if (!frame.of_samples) trace.end_ticks = std::max(trace.end_ticks, ticks(frame.latest));
      (frame.of_samples ? activities_.samples : activities_.frames)
          .push_back(std::move(frame.place));
    }
  }
  std::ranges::stable_sort(activities_.frames, {}, &ActivitiesEntry::earliest_ticks);
  std::ranges::stable_sort(activities_.samples, {}, &ActivitiesEntry::earliest_ticks);
  activities_.lost = std::max({made, made_, kept}) - kept + unrecorded_;
  // Only now, since every frame repeats the status.
  if (activities_.gpu) {
    for (UnfinishedWork& work : activities_.gpu->unfinished) work.name = Demangled(work.name);
  }
  trace.activities = std::move(activities_);
}

}  // namespace libprof
