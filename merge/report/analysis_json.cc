#include "merge/base/formatter.h"
#include "merge/report/advice.h"
#include "merge/report/diagnostics.h"
#include "merge/report/finding_formatter.h"
#include "merge/report/report_json.h"
#include "merge/report/training.h"

namespace libprof {
namespace {

class AnalysisWriter {
 public:
  AnalysisWriter(const Run& run, const Analysis& analysis, size_t most)
      : run_(run), analysis_(analysis), most_(most) {}

  void AddTo(Json& report) const {
    const std::vector<std::string> texts = FindingTexts(run_, analysis_);
    for (size_t at = 0; at < texts.size(); ++at) {
      report["findings"].push_back(FindingEntry(analysis_.findings[at], texts[at]));
    }
    for (uint32_t rank = 0; rank < analysis_.ranks.size(); ++rank)
      AddRank(rank, report["ranks"][rank]);
    for (Json& call : report["calls"]) AddCalls(analysis_.functions.at(call["name"]), call);
    report["sites"] = List(
        analysis_.sites, [&](const CallTotal& site) { return SiteEntry(site); }, most_);
    AddData(report);
    report["waits"] = List(
        analysis_.waits,
        [&](const WaitTotal& wait) {
          return Json{{"kind", NameOf(wait.kind)},
                      {"rank", RankAt(wait.rank)},
                      {"caused_by", RankAt(wait.caused_by)},
                      {"count", wait.count},
                      {"time_s", Seconds(wait.time_ns)}};
        },
        most_);
    report["root_causes"] = RootCauses();
    report["root_cause_places"] = List(
        analysis_.causes,
        [&](const CauseTotal& cause) {
          Json entry = PlaceEntry(cause);
          entry.update({{"gpu_s", Seconds(cause.gpu_ns)},
                        {"max_rank", RankAt(cause.rank)},
                        {"max_s", Seconds(cause.rank_ns)}});
          return entry;
        },
        most_);
    report["critical_path"] = CriticalPathSection();
    report["efficiency"] = EfficiencySection();
    AddCommunicationSplit(report["efficiency"]);
    report["steps"] = StepsSection();
    AddPaths(report);
    AddThreads(run_, analysis_, most_, report);
    AddTraining(run_, analysis_, most_, report);
  }

 private:
  uint32_t RankAt(uint64_t index) const { return run_.ranks[index].process.rank; }

  // Where nothing was kept, as in summary mode, no waiting could be seen.
  void SetWaiting(Json& entry, const char* key, int64_t ns) const {
    const bool is_unseen = analysis_.is_kept_part && analysis_.analysed_ns == 0;
    Set(entry, key, If(analysis_.waits_unavailable.empty() && !is_unseen, Seconds(ns)),
        "wait_unavailable",
        is_unseen ? "only the calls' total was kept" : Explain(analysis_.waits_unavailable));
  }

  Json PlaceEntry(uint32_t index) const {
    constexpr auto kKinds = std::to_array<std::string_view>(
        {"call", "before_call", "kernel", "host", "gpu_idle", "untraced"});
    const Location& location = analysis_.locations[index];
    Json entry{{"kind", kKinds.at(static_cast<size_t>(location.kind))},
               {"text", Describe(location)}};
    if (location.kind <= Location::Kind::kKernel) entry["name"] = location.name;
    if (location.kind <= Location::Kind::kBefore) AddSource(location.source, entry);
    if (location.after) {
      entry["after"]["name"] = location.after->name;
      AddSource(location.after->source, entry["after"]);
    }
    return entry;
  }

  Json PlaceEntry(const LocationTime& time) const {
    Json entry = PlaceEntry(time.location);
    entry["time_s"] = Seconds(time.time_ns);
    return entry;
  }

  static Json FunctionEntry(const FunctionTime& function) {
    return {{"name", function.chain.front()},
            {"callers", Samples::Chain(function.chain.begin() + 1, function.chain.end())},
            {"time_s", Seconds(function.time_ns)}};
  }

  Json FindingEntry(const Finding& finding, const std::string& text) const {
    constexpr auto kKinds = std::to_array<std::string_view>(
        {"late_rank", "waiting", "slow_rank", "pipeline", "slow_region", "mpi_time", "gpu_wait",
         "warm_up", "slow_steps", "io", "binding", "thread_imbalance", "serial_section",
         "page_faults", "outside_mpi", "hotspot", "data_loading", "compilation"});
    constexpr auto kCauses = std::to_array<std::string_view>(
        {"compute", "io", "blocked", "preempted", "gc", "gpu", "data_loading"});
    Json entry{{"kind", kKinds.at(static_cast<size_t>(finding.kind))},
               {"text", text},
               {"time_s", Seconds(finding.time_ns)},
               {"share", std::min(Ratio(finding.time_ns, analysis_.whole_ns), 1.0)},
               {"ranks", RanksAt(run_, finding.ranks)}};
    Set(entry, "gain_s", If(finding.gain_ns.has_value(), Seconds(finding.gain_ns.value_or(0))),
        "gain_unavailable", Explain(finding.gain_unavailable));
    if (const std::string advice = AdviceText(analysis_, finding); !advice.empty())
      entry["advice"] = advice;
    if (finding.range) {
      const UnevenRange& range = analysis_.uneven_ranges[*finding.range];
      if (range.source.line == 0) entry["range"] = range.name;
      if (range.source.line != 0) AddSource(range.source, entry["source"]);
    }
    if (finding.phase) entry["phase"] = KeyOf(*finding.phase);
    if (finding.cause == Finding::Cause::kDataLoading && LoaderOf(analysis_, finding).line != 0)
      AddSource(LoaderOf(analysis_, finding), entry["source"]);
    if (finding.location) entry["place"] = PlaceEntry(*finding.location);
    if (finding.delay_ns != 0) entry["delay_s"] = Seconds(finding.delay_ns);
    if (!finding.host.empty()) entry["host"] = finding.host;
    if (finding.cause) {
      entry["cause"] = kCauses.at(static_cast<size_t>(*finding.cause));
    } else if (finding.kind <= Finding::Kind::kSlowRank) {
      entry.update(
          {{"cause", nullptr}, {"cause_unavailable", "too few samples fell in that time"}});
    }
    if (!finding.file.empty()) entry["file"] = finding.file;
    if (finding.region)
      AddSource(analysis_.threads.regions[*finding.region].source, entry["region"]);
    if (!finding.functions.empty()) entry["functions"] = List(finding.functions, FunctionEntry);
    return entry;
  }

  void AddRank(uint32_t index, Json& entry) const {
    const RankAnalysis& rank = analysis_.ranks[index];
    Set(entry, "compute_s", If(rank.compute_ns.has_value(), Seconds(rank.compute_ns.value_or(0))),
        "compute_unavailable", "none of its work was traced");
    for (const auto& [key, ns] :
         {std::pair("wait_s", rank.wait_ns), {"critical_s", rank.critical_ns}}) {
      SetWaiting(entry, key, ns);
      if (entry["wall_s"].is_null()) entry[key] = nullptr;
    }
    if (analysis_.gpu_compute_ns.contains(index)) {
      const std::optional<GpuStatus>& gpu = run_.ranks[index].activities.gpu;
      Set(entry, "gpu_wait_s", If(!gpu || !gpu->kernels_only, Seconds(rank.gpu_wait_ns)),
          "gpu_wait_unavailable", kKernelsOnly);
    }
    if (const auto steps = analysis_.steps.compute.find(index);
        steps != analysis_.steps.compute.end()) {
      entry["step_compute"] = {{"mean_s", Seconds(steps->second.Mean())},
                               {"stddev_s", Seconds(steps->second.Deviation())}};
    }
  }

  void AddCalls(const CallTotal& total, Json& entry) const {
    constexpr std::string_view kUntimed = "only the calls' total is known";
    SetWaiting(entry, "wait_s", total.wait_ns);
    entry["bytes"] = total.bytes;
    const bool timed = total.longest_ns >= 0;
    Set(entry, "shortest_s", If(timed, Seconds(total.shortest_ns)), "extremes_unavailable",
        kUntimed);
    Set(entry, "longest_s", If(timed, Seconds(total.longest_ns)), "extremes_unavailable", kUntimed);
    entry["spread"] = OverRanks(run_, total.ranks);
  }

  Json SiteEntry(const CallTotal& site) const {
    const Location& location = analysis_.locations[site.location];
    Json entry{{"name", location.name}};
    AddSource(location.source, entry);
    if (location.awaits) entry["awaits"] = true;
    entry.update({{"count", site.count}, {"time_s", Seconds(site.time_ns)}});
    AddCalls(site, entry);
    return entry;
  }

  void AddData(Json& report) const {
    const auto with_tally = [](Json entry, const Tally& tally) {
      entry.update(
          {{"count", tally.count}, {"bytes", tally.bytes}, {"time_s", Seconds(tally.time_ns)}});
      return entry;
    };
    const DataMoved& data = analysis_.data;
    report["sizes"] = List(data.sizes, [&](const DataMoved::Sizes& sizes) {
      return with_tally(
          {{"name", sizes.name}, {"min_bytes", sizes.min_bytes}, {"max_bytes", sizes.max_bytes}},
          sizes);
    });
    report["io"] = List(
        data.io,
        [&](const DataMoved::Access& access) {
          return with_tally(
              {{"name", access.name}, {"file", access.file}, {"writes", access.writes}}, access);
        },
        most_);
    report["one_sided"]["calls"] = List(data.one_sided, [&](const DataMoved::Access& access) {
      return with_tally({{"name", access.name}, {"writes", access.writes}}, access);
    });
    report["one_sided"]["matrix"] = List(
        data.one_sided_pairs,
        [&](const DataMoved::Pair& pair) {
          return with_tally({{"origin", pair.origin}, {"target", pair.target}}, pair);
        },
        most_);
  }

  Json RootCauses() const {
    const auto total = [&](uint32_t rank) {
      int64_t ns = analysis_.ranks[rank].caused_ns;
      AddTime(ns, analysis_.ranks[rank].gpu_caused_ns);
      return ns;
    };
    std::vector<uint32_t> ranks;
    for (uint32_t rank = 0; rank < analysis_.ranks.size(); ++rank) {
      if (total(rank) != 0) ranks.push_back(rank);
    }
    std::ranges::stable_sort(ranks, std::greater(), total);
    return List(
        ranks,
        [&](uint32_t rank) {
          const RankAnalysis& own = analysis_.ranks[rank];
          return Json{{"rank", RankAt(rank)},
                      {"time_s", Seconds(total(rank))},
                      {"gpu_s", Seconds(own.gpu_caused_ns)},
                      {"places", List(own.causes,
                                      [&](const LocationTime& time) { return PlaceEntry(time); })}};
        },
        most_);
  }

  Json CriticalPathSection() const {
    const CriticalPath& path = analysis_.critical_path;
    Json section;
    Set(section, "time_s", If(path.time_ns != 0, Seconds(path.time_ns)), "unavailable",
        analysis_.waits_unavailable.empty() ? "too little was traced"
                                            : Explain(analysis_.waits_unavailable));
    section["places"] = List(
        path.parts,
        [&](const CriticalPath::Part& part) {
          Json entry = PlaceEntry(part);
          entry["imbalance_s"] = Seconds(part.imbalance_ns);
          return entry;
        },
        most_);
    section["regions"] = List(
        path.regions,
        [](const CriticalPath::Region& region) {
          return Json{{"name", region.name}, {"time_s", Seconds(region.time_ns)}};
        },
        most_);
    return section;
  }

  Json EfficiencySection() const {
    const Efficiency& own = analysis_.efficiency;
    if (!own.unavailable.empty()) {
      return {{"load_balance", nullptr},
              {"communication", nullptr},
              {"parallel", nullptr},
              {"unavailable", Explain(own.unavailable)}};
    }
    const double balance = std::min(own.LoadBalance(), 1.0);
    return {{"load_balance", balance},
            {"communication", own.Communication()},
            {"parallel", balance * own.Communication()},
            {"basis", own.of_gpus ? "gpu" : "host"},
            {"run_s", Seconds(own.run_ns)},
            {"compute", OverRanks(run_, own.compute)},
            {"slow_ranks",
             List(own.slow_ranks,
                  [&](const Efficiency::SlowRank& slow) {
                    return Json{{"rank", RankAt(slow.rank)}, {"extra_s", Seconds(slow.extra_ns)}};
                  })},
            {"slow_hosts", List(own.slow_hosts, [&](const Efficiency::SlowHost& slow) {
               return Json{{"host", slow.host},
                           {"ranks", RanksAt(run_, slow.ranks)},
                           {"extra_s", Seconds(slow.extra_ns)}};
             })}};
  }

  void AddCommunicationSplit(Json& section) const {
    const Efficiency& own = analysis_.efficiency;
    std::string reason =
        Explain(own.unavailable.empty() ? analysis_.waits_unavailable : own.unavailable);
    if (reason.empty()) reason = "only a part of the trace was kept";
    const bool is_known = own.ideal_ns.has_value();
    Set(section, "serialisation", If(is_known, own.Serialisation()), "split_unavailable", reason);
    Set(section, "transfer", If(is_known, own.Transfer()), "split_unavailable", reason);
    if (!analysis_.waits_unavailable.empty())
      section["caveat"] = "communication that was not traced counts as compute";
  }

  Json ExtraEntry(const StepExtra& extra) const {
    Json entry{{"mpi_share", extra.mpi_share}};
    Set(entry, "function", If(!extra.function.empty(), extra.function), "function_unavailable",
        "no sampled function has much of it");
    if (!extra.function.empty()) entry["function_share"] = extra.function_share;
    if (extra.rank) entry["rank"] = RankAt(*extra.rank);
    return entry;
  }

  Json StepsSection() const {
    const Steps& steps = analysis_.steps;
    if (!steps.unavailable.empty())
      return {{"count", nullptr}, {"unavailable", Explain(steps.unavailable)}};
    Json section{{"count", steps.times.count}, {"source", steps.range.empty() ? "calls" : "range"}};
    if (!steps.range.empty()) section["range"] = steps.range;
    section.update({{"rank", RankAt(steps.rank)},
                    {"first_s", Seconds(steps.first_ns)},
                    {"median_s", Seconds(steps.median_ns)},
                    {"mean_s", Seconds(steps.times.Mean())},
                    {"stddev_s", Seconds(steps.times.Deviation())},
                    {"min_s", Seconds(steps.times.min_ns)},
                    {"max_s", Seconds(steps.times.max_ns)},
                    {"warm_up", steps.warm_up},
                    {"outlier_count", steps.outlier_count}});
    Set(section, "period", If(steps.period != 0, steps.period), "period_unavailable",
        "no slow steps come regularly");
    if (steps.outlier_count != 0) section["extra"] = ExtraEntry(steps.of_outliers);
    section["outliers"] = List(steps.outliers, [&](const Steps::Outlier& outlier) {
      Json entry{{"step", outlier.step}, {"time_s", Seconds(outlier.time_ns)}};
      if (outlier.extra) entry["extra"] = ExtraEntry(*outlier.extra);
      return entry;
    });
    section["series"] = List(steps.series, [](const Spread& some) {
      return Json{
          {"count", some.count}, {"mean_s", Seconds(some.Mean())}, {"max_s", Seconds(some.max_ns)}};
    });
    return section;
  }

  void AddPaths(Json& report) const {
    report["paths"] = List(
        analysis_.paths,
        [](const PathTime& path) {
          return Json{{"kind", path.is_call ? "call" : "sample"},
                      {"frames", path.frames},
                      {"time_s", Seconds(path.time_ns)}};
        },
        most_);
  }

  const Run& run_;
  const Analysis& analysis_;
  size_t most_;
};

}  // namespace

Json OverRanks(const Run& run, const Spread& spread) {
  return {{"ranks", spread.count},
          {"mean_s", Seconds(spread.Mean())},
          {"stddev_s", Seconds(spread.Deviation())},
          {"min_s", Seconds(spread.min_ns)},
          {"min_rank", run.ranks[spread.min_of].process.rank},
          {"max_s", Seconds(spread.max_ns)},
          {"max_rank", run.ranks[spread.max_of].process.rank}};
}

void AddSource(const Source& source, Json& entry) {
  const std::string_view reason = source.address.empty() && source.file.empty()
                                      ? "only the calls' total was kept"
                                      : "its binary has no debug information, or is gone";
  Set(entry, "function", If(!source.function.empty(), source.function), "source_unavailable",
      reason);
  Set(entry, "file", If(source.line != 0, source.file), "source_unavailable", reason);
  Set(entry, "line", If(source.line != 0, source.line), "source_unavailable", reason);
  entry["where"] = source.Line();
}

void AddAnalysis(const Run& run, const Analysis& analysis, size_t most, Json& report) {
  AnalysisWriter(run, analysis, most).AddTo(report);
}

}  // namespace libprof
