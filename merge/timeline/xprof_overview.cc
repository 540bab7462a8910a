#include "merge/timeline/xprof_overview.h"

#include <fmt/format.h>

#include "merge/base/formatter.h"

namespace libprof {
namespace {

// Above any that a plane has of its own.
constexpr NameId kFirstOverviewId = NameId{1} << 40;

// XProf tells an event's class from its name, and calls time with no event "All Others".
constexpr auto kOverviewClasses = std::to_array<std::pair<StepBreakdown::Part, std::string_view>>(
    {{StepBreakdown::kHalfKernels, "half-precision kernels"},
     {StepBreakdown::kKernels, "kernels"},
     {StepBreakdown::kHost, "compute"},
     {StepBreakdown::kCommunication, "nccl and other communication"},
     {StepBreakdown::kInput, "MemcpyHToD and data loading"},
     {StepBreakdown::kOutput, "MemcpyDToH"},
     {StepBreakdown::kOtherCopies, "MemcpyDToD"}});

int64_t MeanPs(const StepBreakdown& step, StepBreakdown::Part part) {
  return static_cast<int64_t>(step.ShareOf(part) *
                              static_cast<double>(Picoseconds(step.length_ns)));
}

}  // namespace

OverviewPlace PlaceOfOverview(const std::vector<StepBreakdown>& steps, bool has_gpus) {
  if (has_gpus) return OverviewPlace::kGpu;
  const auto is_of_host = [](const StepBreakdown& step) {
    return step.ranks_ns[StepBreakdown::kCommunication] + step.ranks_ns[StepBreakdown::kIdle] == 0;
  };
  return std::ranges::all_of(steps, is_of_host) ? OverviewPlace::kHost : OverviewPlace::kStandIn;
}

void AddOverviewLines(const std::vector<StepBreakdown>& steps, OverviewPlace place,
                      XPlaneWriter& plane) {
  constexpr NameId kCorrelation = kFirstOverviewId;
  constexpr NameId kStepType = kFirstOverviewId + StepBreakdown::kPartCount;
  WrittenPlane names{.texts = {{kStepArgument, "group_id"}, {kCorrelation, "correlation_id"}},
                     .types = {{kStepType, {"step"}}}};
  for (const auto& [part, name] : kOverviewClasses)
    names.types[kFirstOverviewId + part].name = name;
  plane.AddShare(names);

  const std::unique_ptr<RowEncoder> encoder = NewXEventEncoder(names);
  // Op stats call a GPU idle up to its last offset, so a stand-in's lie before their line's start.
  const int64_t start_ns = place == OverviewPlace::kStandIn ? steps.back().end_ns + 1 : 0;
  RowBuffer parts;
  RowBuffer marks;
  for (const StepBreakdown& step : steps) {
    // On a GPU, XProf counts an event only if it has both.
    const std::array arguments{Argument{kStepArgument, Argument::Kind::kSigned, step.number},
                               Argument{kCorrelation, Argument::Kind::kSigned, step.number}};
    int64_t at_ps = Picoseconds(step.begin_ns) - Picoseconds(start_ns);
    encoder->Add({kStepType, at_ps, EndPs(0, step.length_ns), arguments}, marks);
    for (const auto& [part, name] : kOverviewClasses) {
      // It leaves out a step with no compute at all.
      const int64_t ps =
          std::max<int64_t>(MeanPs(step, part), part == StepBreakdown::kHost ? 1 : 0);
      if (ps != 0) encoder->Add({kFirstOverviewId + part, at_ps, ps, arguments}, parts);
      at_ps += ps;
    }
  }
  plane.AddLine({.name = fmt::format("{}the mean rank", kHiddenLine),
                 .events = std::string(parts.bytes()),
                 .id = place == OverviewPlace::kHost ? std::optional(kStepsLine + 2) : std::nullopt,
                 .start_ns = start_ns});
  if (place != OverviewPlace::kStandIn) return;
  plane.AddLine({.name = fmt::format("{}steps", kHiddenLine),
                 .events = std::string(marks.bytes()),
                 .id = kStepsLine,
                 .start_ns = start_ns});
}

std::string OverviewNote(const std::vector<StepBreakdown>& steps, bool has_gpus) {
  int64_t steps_ns = 0;
  int64_t communication_ns = 0;
  for (const StepBreakdown& step : steps) {
    steps_ns += step.length_ns;
    communication_ns += MeanPs(step, StepBreakdown::kCommunication) / 1000;
  }
  std::string note =
      fmt::format("These times are the mean rank's, in {} of {} on average. ",
                  Count(steps.size(), "step"), Duration(steps_ns / std::ssize(steps)));
  const bool runs_kernels = has_gpus || std::ranges::any_of(steps, [](const StepBreakdown& step) {
                              return step.ranks_ns[StepBreakdown::kIdle] != 0;
                            });
  note += communication_ns == 0
              ? "No communication was recorded in them."
              : fmt::format("It spends {} of them communicating or waiting for other ranks{}.",
                            Share(communication_ns, steps_ns),
                            runs_kernels ? ", with no kernel computing" : "");
  if (runs_kernels) return note + " All Others is the rest of the time in which its GPU is idle.";
  if (PlaceOfOverview(steps, has_gpus) == OverviewPlace::kHost) return note;
  return note +
         " No GPU was traced: XProf counts communication only on a device, so the ranks stand in "
         "for one. Device Compute is their own time, and the device's type, cores and precision "
         "mean nothing.";
}

}  // namespace libprof
