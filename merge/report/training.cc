#include "merge/report/training.h"

#include "merge/report/diagnostics.h"
#include "merge/report/finding_formatter.h"
#include "merge/report/report_text.h"

namespace libprof {
namespace {

// As JSON has them, by Phase.
constexpr auto kPhaseKeys = std::to_array<std::string_view>(
    {"data_loading", "forward", "backward", "optimizer", "checkpoint", "compilation"});

// Of the ranks that are shown.
struct PhaseTotal {
  size_t phase = 0;
  uint64_t count = 0;
  int64_t time_ns = 0;
  int64_t wait_ns = 0;
  Spread ranks;
};

struct PhaseTotals {
  std::vector<PhaseTotal> phases;  // Those that any rank has, in the order of a step.
  uint64_t steps = 0;
  int64_t traced_ns = 0;
};

PhaseTotals TotalPhases(const Analysis& analysis) {
  PhaseTotals all{std::vector<PhaseTotal>(kPhaseKeys.size())};
  for (const auto& [rank, own] : analysis.training.ranks) {
    if (!analysis.ranks[rank].is_shown) continue;
    all.steps += own.steps;
    AddTime(all.traced_ns, analysis.ranks[rank].traced_ns);
    for (size_t phase = 0; phase < kPhaseKeys.size(); ++phase) {
      const PhaseTime& time = own.phases.at(phase);
      PhaseTotal& total = all.phases[phase];
      total.phase = phase;
      total.count += time.count;
      AddTime(total.time_ns, time.time_ns);
      AddTime(total.wait_ns, time.wait_ns);
      total.ranks.Add(time.time_ns, rank);
    }
  }
  std::erase_if(all.phases, [](const PhaseTotal& total) { return total.count == 0; });
  return all;
}

// "42.0 ms a step" or, with no steps, "4.20 s".
std::string PerStep(int64_t ns, uint64_t steps) {
  return steps == 0 ? Duration(ns) : Duration(ns / static_cast<int64_t>(steps)) + " a step";
}

}  // namespace

std::string PhasesSection(const Run& run, const Analysis& analysis) {
  const PhaseTotals all = TotalPhases(analysis);
  const auto extreme = [&](int64_t ns, uint64_t rank) {
    return fmt::format("{} ({})", Duration(ns), run.ranks[rank].process.rank);
  };
  return Section(
      "Phases, all ranks",
      {"<>>>>>>>",
       {"phase", "count", "time", "share", "a step", "waiting", "least (rank)", "most (rank)"}},
      all.phases, [&](const PhaseTotal& total) {
        return Row{std::string(kPhaseNames.at(total.phase)),
                   Count(total.count),
                   Duration(total.time_ns),
                   Percent(total.time_ns, std::max(all.traced_ns, total.time_ns)),
                   all.steps != 0 ? Duration(total.time_ns / static_cast<int64_t>(all.steps)) : "-",
                   analysis.waits_unavailable.empty() ? Duration(total.wait_ns) : "-",
                   extreme(total.ranks.min_ns, total.ranks.min_of),
                   extreme(total.ranks.max_ns, total.ranks.max_of)};
      });
}

std::string GroupsSection(const Analysis& analysis) {
  return Section("Calls by process group, all ranks",
                 {"<<>>><<", {"function", "group", "ranks", "calls", "size", "type", "site"}},
                 analysis.data.group_calls, [](const DataMoved::GroupCalls& calls) {
                   return Row{calls.name,           Shortened(calls.group),
                              Count(calls.members), Count(calls.count),
                              Size(calls.bytes),    calls.datatype.empty() ? "-" : calls.datatype,
                              calls.source.Text()};
                 });
}

void AddTraining(const Run& run, const Analysis& analysis, size_t most, Json& report) {
  if (!run.HasFramework()) return;
  const auto entry_of = [&](size_t phase, uint64_t count, int64_t time_ns, int64_t wait_ns) {
    Json entry{{"name", kPhaseKeys.at(phase)},
               {"range", kPhaseNames.at(phase)},
               {"count", count},
               {"time_s", Seconds(time_ns)}};
    Set(entry, "wait_s", If(analysis.waits_unavailable.empty(), Seconds(wait_ns)),
        "wait_unavailable", Explain(analysis.waits_unavailable));
    return entry;
  };
  report["run"]["framework"] = run.Framework();
  Set(report["run"], "set_up_s",
      If(analysis.training.set_up_ns != 0, Seconds(analysis.training.set_up_ns)),
      "set_up_unavailable", "no set-up is left out of the analysis");
  report["phases"] = List(TotalPhases(analysis).phases, [&](const PhaseTotal& total) {
    Json entry = entry_of(total.phase, total.count, total.time_ns, total.wait_ns);
    entry["spread"] = OverRanks(run, total.ranks);
    return entry;
  });
  for (const auto& [rank, own] : analysis.training.ranks) {
    Json& phases = report["ranks"][rank]["phases"] = Json::array();
    for (size_t phase = 0; phase < kPhaseKeys.size(); ++phase) {
      const PhaseTime& time = own.phases.at(phase);
      if (time.count != 0)
        phases.push_back(entry_of(phase, time.count, time.time_ns, time.wait_ns));
    }
  }
  report["group_calls"] = List(
      analysis.data.group_calls,
      [](const DataMoved::GroupCalls& calls) {
        Json entry{{"name", calls.name},
                   {"group", calls.group},
                   {"group_size", calls.members},
                   {"count", calls.count},
                   {"bytes", calls.bytes}};
        Set(entry, "datatype", If(!calls.datatype.empty(), calls.datatype), "datatype_unavailable",
            "it has no dense tensor");
        AddSource(calls.source, entry);
        return entry;
      },
      most);
}

std::string_view KeyOf(Phase phase) { return kPhaseKeys.at(static_cast<size_t>(phase)); }

const Source& LoaderOf(const Analysis& analysis, const Finding& finding) {
  static const Source none;
  for (const uint32_t rank : finding.ranks) {
    if (const Source& line = analysis.training.Of(rank).loader; line.line != 0) return line;
  }
  return none;
}

std::string PhaseFindingText(const Run& run, const Analysis& analysis, const Finding& finding) {
  const RankPhases& first = analysis.training.Of(finding.ranks.front());
  if (finding.kind == Finding::Kind::kCompilation) {
    const PhaseTime& time = first[Phase::kCompilation];
    const uint64_t steps = analysis.steps.warm_up;
    const std::string when = Ratio(time.warm_up_ns, time.time_ns) < 0.8 ? ""
                             : steps <= 1                               ? " in the first step"
                                          : " in the first " + Count(steps, "step");
    return fmt::format("{} is compilation{}: {} on the median rank.", ShareText(analysis, finding),
                       when, Duration(finding.phase_ns));
  }
  std::string who = Ranks(RanksAt(run, finding.ranks));
  who.front() = 'R';
  const bool of_all = finding.kind == Finding::Kind::kDataLoading;
  const bool is_one = finding.ranks.size() == 1;
  const Source& loader = LoaderOf(analysis, finding);
  const std::string text = fmt::format(
      "{} {} {} for {}{}", who, is_one ? "waits" : "wait",
      PerStep(finding.phase_ns,
              first.steps - (of_all ? std::min(first.steps, analysis.steps.warm_up) : 0)),
      is_one ? "its DataLoader" : "their DataLoaders",
      loader.line != 0 ? " (" + loader.Line() + ")" : "");
  if (of_all) {
    return fmt::format("{}{} {}.", text, is_one ? ", which is" : ", as a median. In all that is",
                       ShareText(analysis, finding));
  }
  return fmt::format(
      "{}, against {} on the other ranks. Their waiting for {} is {}.", text,
      Duration(finding.usual_phase_ns / static_cast<int64_t>(std::max<uint64_t>(first.steps, 1))),
      is_one ? "it" : "those", ShareText(analysis, finding));
}

}  // namespace libprof
