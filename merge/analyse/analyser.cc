#include "merge/analyse/analyser.h"

#include "merge/analyse/tables.h"
#include "merge/analyse/verdicts.h"

namespace libprof {

Analyser::Analyser(const Run& run, ReadContext& context, SourceNames& names)
    : run_(run),
      context_(context),
      names_(names),
      analysis_{.found = std::make_unique<Dependencies>(run),
                .ranks = std::vector<RankAnalysis>(run.ranks.size())},
      dependencies_(run, context.catalog, *analysis_.found),
      profile_(run.ranks.size(), context.catalog, names),
      traffic_(run, context.catalog) {}

inline Profile::Row& Analyser::Count(uint32_t rank, uint32_t site, uint64_t count, int64_t ns) {
  if (site >= site_ns_.size()) site_ns_.resize(site + 1);
  AddTime(site_ns_[site], ns);
  Profile::Row& row = profile_[profile_.RowOfSite(rank, site)];
  row.count += count;
  AddTime(row.time_ns, ns);
  return row;
}

void Analyser::AddCalls(uint32_t rank, uint32_t site, uint64_t count, int64_t ns) {
  Count(rank, site, count, ns);
}

void Analyser::OnEvent(uint32_t rank, const RunEvent& event) {
  dependencies_.OnEvent(rank, event);
  if (event.kind == Event::Kind::kContinued) traffic_.Add(rank, event, 0);
  if (event.kind != Event::Kind::kCall) return;
  const int64_t ns = event.end_ns - event.begin_ns - event.inner_ns;
  Profile::Row& row = Count(rank, event.steps.front().shape.site, 1, ns);
  row.bytes += traffic_.Add(rank, event, ns);
  row.shortest_ns = std::min(row.shortest_ns, ns);
  row.longest_ns = std::max(row.longest_ns, ns);
}

// Less MPI's start and end, which can dwarf a short run.
void Analyser::StartChart() {
  const Lanes& lanes = analysis_.found->lanes;
  Lane all;
  for (uint32_t rank = 0; rank < run_.ranks.size(); ++rank) {
    const std::optional<uint32_t> main = lanes.Main(rank);
    if (!main) continue;
    Lane own;
    for (const uint32_t lane : lanes.OfRank(rank))
      own.Cover(lanes[lane].begin_ns, lanes[lane].end_ns);
    all.Cover(lanes[*main].started_ns.value_or(own.begin_ns),
              lanes[*main].finalizes_ns.value_or(own.end_ns));
  }
  if (!all.IsEmpty()) analysis_.chart.emplace(run_.ranks.size(), all.begin_ns, all.end_ns);
}

Analysis Analyser::Finish(const std::vector<std::optional<WorkingTime>>& working,
                          const AnalysisOptions& options) {
  dependencies_.Finish();
  if (options.chart) StartChart();
  // The first pass has told of all damage.
  const size_t warnings = context_.warnings.size();
  const uint64_t lost_events = context_.lost_events;
  StepFinder steps(run_, *analysis_.found, context_, options.step_range);
  Samples samples(names_);
  Replayed replayed =
      Replay(run_, *analysis_.found, context_,
             {profile_, samples, steps, analysis_.chart ? &*analysis_.chart : nullptr});
  context_.warnings.resize(warnings);
  context_.lost_events = lost_events;

  analysis_.places = profile_.places();
  analysis_.waits = std::move(replayed.waits);
  analysis_.data = traffic_.Finish();
  TabulateCalls(profile_, analysis_);
  TabulateCauses(profile_, analysis_);
  TabulateCriticalPath(profile_, context_.catalog, analysis_);
  TabulatePaths(site_ns_, samples, context_.catalog, names_, analysis_);
  MeasureEfficiency(run_, working, replayed.lanes, analysis_);
  analysis_.steps = steps.Finish(analysis_.ranks[steps.rank()].traced_ns);
  analysis_.verdicts = FindVerdicts(profile_, samples, analysis_);
  return std::move(analysis_);
}

}  // namespace libprof
