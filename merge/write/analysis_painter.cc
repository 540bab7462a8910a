#include "merge/write/analysis_painter.h"

#include <fmt/format.h>

#include <utility>

#include "merge/base/words.h"

namespace libprof {
namespace {

constexpr int64_t kShortestWaitNs = 1000;
constexpr int64_t kShortestHopNs = 5000;
// XProf takes a device's steps from the row of this id.
constexpr auto kStepsRow = static_cast<int32_t>(0xdeadbeef);

void AddSpan(XLineWriter& line, XId type, int64_t begin_ns, int64_t end_ns,
             const std::vector<XStat>& stats) {
  line.AddEvent(type, Picoseconds(begin_ns), EndPs(begin_ns, end_ns) - Picoseconds(begin_ns),
                stats);
}

}  // namespace

std::optional<WaitState> AnalysisPainter::Waits::Within(int64_t begin_ns, int64_t end_ns,
                                                        bool between_ranks) {
  const WaitState* wait = nullptr;
  while ((wait = reader_.Peek()) != nullptr &&
         (wait->begin_ns < begin_ns || IsBetweenRanks(wait->kind) != between_ranks)) {
    reader_.Pop();
  }
  if (wait == nullptr || wait->until_ns > end_ns) return std::nullopt;
  reader_.Pop();
  return *wait;
}

WaitLog AnalysisPainter::WaitsToShow(const Analysis& analysis) {
  WaitLog waits(analysis.found->lanes.size());
  for (const WaitState& wait : analysis.found->waits.Forwards(0)) {
    if (wait.Length() >= kShortestWaitNs && wait.kind != WaitKind::kIdleStream)
      waits.Add(wait.lane, wait);
  }
  return waits;
}

AnalysisPainter::AnalysisPainter(const Run& run, const Analysis& analysis, const WaitLog& waits,
                                 const Selection& selection, uint64_t max_steps,
                                 std::vector<std::string>& warnings)
    : run_(run), analysis_(analysis), selection_(selection), waits_(waits) {
  if (max_steps == 0) return;
  uint64_t number = 0;
  for (const StepSpan& step : analysis.steps.log.Forwards(0)) {
    ++number;
    if (!selection.Overlaps(step.begin_ns, step.end_ns)) continue;
    if (steps_.size() == max_steps) {
      warnings.push_back(fmt::format(
          "only {} steps are marked for XProf, from step {}. `prof merge --window` chooses others.",
          Count(max_steps), Count(steps_.front().number)));
      break;
    }
    steps_.push_back({step, number});
  }
}

uint32_t AnalysisPainter::CauseOf(const WaitState& wait) const {
  return run_.ranks[lanes()[wait.cause].rank].process.rank;
}

void AnalysisPainter::PaintWait(const WaitState& wait, XPlaneWriter& host, XLineWriter& line) {
  XId& type = wait_types_[wait.kind];
  if (type == 0) {
    const auto kind = static_cast<uint64_t>(host.InternText(std::string(NameOf(wait.kind))));
    type = host.AddEventType("waiting", "", {{host.InternText("kind"), XStat::Kind::kText, kind}});
  }
  AddSpan(line, type, wait.begin_ns, wait.until_ns,
          {{host.InternText("for_rank"), XStat::Kind::kUnsigned, CauseOf(wait)}});
}

bool AnalysisPainter::AddStep(int64_t begin_ns, XPlaneWriter& plane, std::vector<XStat>& stats) {
  const auto step = std::ranges::upper_bound(steps_, begin_ns, {}, &StepSpan::end_ns);
  if (step == steps_.end() || step->begin_ns > begin_ns) return false;
  if (group_.first != &plane) group_ = {&plane, plane.InternText("group_id")};
  stats.push_back({group_.second, XStat::Kind::kSigned, step->number});
  return true;
}

void AnalysisPainter::PaintSteps(XSpaceWriter& space, XPlaneWriter& plane, bool of_device) {
  if (steps_.empty()) return;
  XLineWriter line = space.NewLine();
  for (const NumberedStep& step : steps_) {
    const std::string number = std::to_string(step.number);
    AddSpan(line, plane.AddEventType("step " + number, "", {}), step.begin_ns, step.end_ns,
            {{plane.InternText("group_id"), XStat::Kind::kSigned, step.number},
             {plane.InternText("step_name"), XStat::Kind::kText,
              static_cast<uint64_t>(plane.InternText(number))}});
  }
  plane.AddLine("Steps", std::move(line), of_device ? std::optional(kStepsRow) : std::nullopt);
}

// Where the path changes lanes faster than can be seen, it is drawn as one piece.
void AnalysisPainter::PaintCriticalPath(XSpaceWriter& space, XPlaneWriter& host, int64_t fold_ns) {
  if (lanes().size() < 2) return;
  XLineWriter line = space.NewLine();
  bool shown = false;
  const auto paint = [&](const Hop& hop, uint64_t hops) {
    if (hops == 0 || !selection_.Overlaps(hop.begin_ns, hop.end_ns)) return;
    const Lane& lane = lanes()[hop.lane];
    const std::string name = hops > 1
                                 ? "back and forth"
                                 : fmt::format("on rank {}{}", run_.ranks[lane.rank].process.rank,
                                               lane.is_stream ? "'s GPU" : "");
    AddSpan(line, host.InternEventType(name), hop.begin_ns, hop.end_ns, {});
    shown = true;
  };
  Hop folded;
  uint64_t hops = 0;
  for (const Hop& hop : analysis_.found->path.Backwards(0)) {
    if (hop.end_ns - hop.begin_ns >= std::max(kShortestHopNs, fold_ns)) {
      paint(folded, std::exchange(hops, 0));
      paint(hop, 1);
    } else {
      if (hops++ == 0) folded = hop;
      folded.end_ns = hop.end_ns;
    }
  }
  paint(folded, hops);
  if (shown) host.AddLine("Critical path", std::move(line));
}

}  // namespace libprof
