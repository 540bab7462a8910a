#include "merge/analyse/analyser.h"

#include "merge/analyse/tables.h"
#include "merge/analyse/verdicts.h"

namespace libprof {
namespace {

// Less MPI's start and end, which can dwarf a short run.
void StartChart(const Run& run, Analysis& analysis) {
  const Lanes& lanes = analysis.found->lanes;
  Lane all;
  for (uint32_t rank = 0; rank < run.ranks.size(); ++rank) {
    const std::optional<uint32_t> main = lanes.Main(rank);
    if (!main) continue;
    Lane own;
    for (const uint32_t lane : lanes.OfRank(rank))
      own.Cover(lanes[lane].begin_ns, lanes[lane].end_ns);
    all.Cover(lanes[*main].started_ns.value_or(own.begin_ns),
              lanes[*main].finalizes_ns.value_or(own.end_ns));
  }
  if (!all.IsEmpty()) analysis.chart.emplace(run.ranks.size(), all.begin_ns, all.end_ns);
}

// Returns the time at each of the Catalog's sites.
std::vector<int64_t> AddCalls(const Run& run, const Catalog& catalog, const FirstPass& first,
                              Profile& profile) {
  std::vector<int64_t> site_ns(catalog.sites().size());
  for (uint32_t rank = 0; rank < run.ranks.size(); ++rank) {
    for (const SiteTotal& total : first.SitesOf(rank)) {
      AddTime(site_ns[total.site], total.time_ns);
      Profile::Row& row = profile[profile.RowOfSite(rank, total.site)];
      row.count += total.count;
      row.bytes += total.bytes;
      AddTime(row.time_ns, total.time_ns);
      row.shortest_ns = std::min(row.shortest_ns, total.shortest_ns);
      row.longest_ns = std::max(row.longest_ns, total.longest_ns);
    }
  }
  return site_ns;
}

}  // namespace

Analysis MakeAnalysis(const Run& run, ReadContext& context, SourceNames& names, FirstPass& first,
                      std::unique_ptr<Dependencies> found,
                      const std::vector<std::optional<WorkingTime>>& working,
                      const AnalysisOptions& options) {
  Analysis analysis{.found = std::move(found),
                    .ranks = std::vector<RankAnalysis>(run.ranks.size())};
  Profile profile(run.ranks.size(), context.catalog, names);
  const std::vector<int64_t> site_ns = AddCalls(run, context.catalog, first, profile);
  first.dependencies().Finish();
  if (options.chart) StartChart(run, analysis);
  // The first pass has told of all damage.
  const size_t warnings = context.warnings.size();
  const uint64_t lost_events = context.lost_events;
  StepFinder steps(run, *analysis.found, context, options.step_range);
  Samples samples(names);
  Replayed replayed =
      Replay(run, *analysis.found, context,
             {profile, samples, steps, analysis.chart ? &*analysis.chart : nullptr});
  context.warnings.resize(warnings);
  context.lost_events = lost_events;

  analysis.places = profile.places();
  analysis.waits = std::move(replayed.waits);
  analysis.data = first.Data();
  TabulateCalls(profile, analysis);
  TabulateCauses(profile, analysis);
  TabulateCriticalPath(profile, context.catalog, analysis);
  TabulatePaths(site_ns, samples, context.catalog, names, analysis);
  MeasureEfficiency(run, working, replayed.lanes, analysis);
  analysis.steps = steps.Finish(analysis.ranks[steps.rank()].traced_ns);
  analysis.verdicts = FindVerdicts(profile, samples, analysis);
  return analysis;
}

}  // namespace libprof
