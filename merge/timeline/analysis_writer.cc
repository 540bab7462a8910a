#include "merge/timeline/analysis_writer.h"

#include <fmt/format.h>

#include "merge/base/formatter.h"

namespace libprof {
namespace {

constexpr int64_t kShortestWaitNs = 1000;

void AddSpan(TimelineRow& row, NameId type, int64_t begin_ns, int64_t end_ns,
             std::initializer_list<Argument> arguments) {
  row.Add(type, Picoseconds(begin_ns), EndPs(begin_ns, end_ns) - Picoseconds(begin_ns), arguments);
}

}  // namespace

std::vector<NumberedStep> StepsToShow(const Sequences& sequences, const Selection& selection,
                                      uint64_t most, std::string_view viewer,
                                      std::vector<std::string>& warnings) {
  std::vector<NumberedStep> steps;
  uint64_t number = 0;
  for (const StepSpan& step : sequences.steps.Forwards()) {
    ++number;
    if (!selection.Overlaps(step.begin_ns, step.end_ns)) continue;
    if (steps.size() == most) {
      warnings.push_back(fmt::format(
          "only {} steps are marked for {}, from step {}. `prof merge --window` chooses others.",
          Count(most), viewer, Count(steps.front().number)));
      break;
    }
    steps.push_back({step, number});
  }
  return steps;
}

std::optional<Wait> AnalysisWriter::Waits::Within(int64_t begin_ns, int64_t end_ns,
                                                  bool between_ranks) {
  const Wait* wait = nullptr;
  while ((wait = reader_.Peek()) != nullptr &&
         (wait->begin_ns < begin_ns || IsBetweenRanks(wait->kind) != between_ranks ||
          wait->Length() < kShortestWaitNs || wait->kind == WaitKind::kIdleStream)) {
    reader_.Pop();
  }
  if (wait == nullptr || wait->until_ns > end_ns) return std::nullopt;
  reader_.Pop();
  return *wait;
}

uint32_t AnalysisWriter::CauseOf(const Wait& wait) const {
  return run_.ranks[tracks()[wait.cause].rank].process.rank;
}

void AnalysisWriter::WriteWait(const Wait& wait, TimelinePlane& host, TimelineRow& row) {
  auto& [type, for_rank] = wait_names_[wait.kind];
  if (type == 0) {
    const auto kind = static_cast<uint64_t>(host.InternText(std::string(NameOf(wait.kind))));
    type = host.AddType("waiting", "", {{host.InternText("kind"), Argument::Kind::kText, kind}});
    for_rank = host.InternText("for_rank");
  }
  AddSpan(row, type, wait.begin_ns, wait.until_ns,
          {{for_rank, Argument::Kind::kUnsigned, CauseOf(wait)}});
}

void AnalysisWriter::AddStep(int64_t begin_ns, TimelinePlane& plane,
                             std::vector<Argument>& arguments) {
  const auto is_first_to_end_later = [&](size_t at) {
    return (at == steps_.size() || steps_[at].end_ns > begin_ns) &&
           (at == 0 || steps_[at - 1].end_ns <= begin_ns);
  };
  if (!is_first_to_end_later(last_step_) &&
      (last_step_ == steps_.size() || !is_first_to_end_later(++last_step_)))
    last_step_ = std::ranges::upper_bound(steps_, begin_ns, {}, &StepSpan::end_ns) - steps_.begin();
  if (last_step_ == steps_.size() || steps_[last_step_].begin_ns > begin_ns) return;
  if (std::exchange(knows_steps_, &plane) != &plane) plane.InternText("group_id");
  arguments.emplace_back() = {kStepArgument, Argument::Kind::kSigned, steps_[last_step_].number};
}

void AnalysisWriter::WriteSteps(TimelinePlane& plane, RowKind kind) const {
  if (steps_.empty()) return;
  TimelineRow row = plane.NewRow(kind);
  for (const NumberedStep& step : steps_) {
    const std::string number = std::to_string(step.number);
    AddSpan(row, plane.AddType("step " + number, "", {}), step.begin_ns, step.end_ns,
            {{plane.InternText("group_id"), Argument::Kind::kSigned, step.number},
             {plane.InternText("step_name"), Argument::Kind::kText,
              static_cast<uint64_t>(plane.InternText(number))}});
  }
  plane.AddRow(std::move(row), "Steps", std::nullopt);
}

// Where the path changes tracks faster than can be seen, it is drawn as one piece.
void AnalysisWriter::WriteCriticalPath(const Sequences& sequences, const Selection& selection,
                                       TimelinePlane& host, int64_t fold_ns) const {
  TimelineRow row = host.NewRow();
  const auto write = [&](const std::optional<PathSegment>& segment) {
    if (!segment || !selection.Overlaps(segment->begin_ns, segment->end_ns)) return;
    const Track& track = tracks()[segment->track];
    const std::string name = segment->is_joined
                                 ? "back and forth"
                                 : fmt::format("on rank {}{}", run_.ranks[track.rank].process.rank,
                                               track.is_stream ? "'s GPU" : "");
    AddSpan(row, host.InternType(name), segment->begin_ns, segment->end_ns, {});
  };
  std::optional<PathSegment> joined;
  for (const PathSegment& segment : sequences.path.Backwards()) {
    if (!segment.is_joined &&
        segment.end_ns - segment.begin_ns >= std::max(Sequences::kShortestSegmentNs, fold_ns)) {
      write(std::exchange(joined, std::nullopt));
      write(segment);
    } else {
      joined =
          joined ? PathSegment{joined->begin_ns, segment.end_ns, joined->track, true} : segment;
    }
  }
  write(joined);
  if (!row.empty()) host.AddRow(std::move(row), "Critical path", std::nullopt);
}

}  // namespace libprof
