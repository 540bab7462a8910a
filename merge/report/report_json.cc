#include "merge/report/report_json.h"

#include "merge/report/diagnostics.h"
#include "merge/report/report.h"

namespace libprof {
namespace {

constexpr int kReportSchema = 1;

Json RunSection(const Run& run, const Summary& summary, const std::vector<std::string>& warnings) {
  const ProcessInfo& first = run.ranks.front().process;
  Json section{{"id", run.id},
               {"ranks", run.world_size},
               {"complete", summary.complete},
               {"missing_ranks", run.missing_ranks},
               {"unlisted_ranks", run.unlisted_ranks},
               {"lost_events", nullptr},
               {"warnings", warnings},
               {"command", first.command},
               {"mpi_library", first.UsesMpi() ? Json(first.mpi_library) : Json()},
               {"start_unix_s", Seconds(static_cast<int64_t>(first.start_unix_ns))}};
  if (!first.UsesMpi()) section["mpi_library_unavailable"] = "the process did not start MPI";
  uint64_t dropped = 0;
  uint64_t paused = 0;
  for (const RankTrace& rank : run.ranks) {
    if (rank.dropped) dropped += rank.dropped->calls + rank.dropped->activities;
    paused += rank.paused_calls + rank.activities.paused;
  }
  section["summarised_events"] = dropped;
  section["paused_events"] = paused;
  section["analysed_share"] = summary.analysis.analysed_share;
  if (const std::optional<int64_t> overhead_ns = run.OverheadNs()) {
    section["overhead_s"] = Seconds(*overhead_ns);
  } else {
    section["overhead_s"] = nullptr;
    section["overhead_unavailable"] = "no rank's trace has an estimate of it";
  }
  if (const auto& stop = summary.first_to_stop; stop && stop->rank) {
    section["first_to_stop"] = {
        {"rank", *stop->rank}, {"certain", stop->certain}, {"where", Describe(*stop, run.catalog)}};
  } else {
    section["first_to_stop"] = nullptr;
    section["first_to_stop_unavailable"] =
        stop ? "the ranks stopped together while they all waited" : "no rank has aborted or died";
  }
  if (summary.lost_events) {
    section["lost_events"] = *summary.lost_events;
  } else {
    section["lost_events_unavailable"] =
        "a trace stops early, or has a gap, and does not say how much it lacks";
  }
  return section;
}

Json RankEntry(const Summary::Rank& rank) {
  Json entry{{"rank", rank.rank}, {"host", rank.host}};
  const auto time = [&](int64_t ns) { return rank.wall_ns ? Json(Seconds(ns)) : Json(); };
  entry["wall_s"] = time(rank.wall_ns.value_or(0));
  entry["mpi_s"] = time(rank.mpi_ns);
  entry["startup_s"] = time(rank.startup_ns);
  if (rank.child_of) entry["child_of"] = *rank.child_of;
  if (!rank.wall_ns) entry["times_unavailable"] = "none of the rank's calls could be read";
  return entry;
}

Json MessagesEntry(const Summary::Messages& messages) {
  Json entry{{"matched", messages.matched},
             {"unmatched_sends", messages.unmatched_sends},
             {"unmatched_receives", messages.unmatched_receives},
             {"backwards", messages.backwards}};
  if (messages.cut_off != 0) entry["cut_off"] = messages.cut_off;
  return entry;
}

Json ClocksEntry(const ClockQuality& quality) {
  Json section{{"uncertainty_s", nullptr},
               {"repair_s", Seconds(quality.repair_ns)},
               {"domains", Json::array()}};
  if (quality.uncertainty_ns) {
    section["uncertainty_s"] = Seconds(*quality.uncertainty_ns);
  } else {
    section["uncertainty_unavailable"] = "no traced data flowed both ways between some hosts";
  }
  for (const ClockQuality::Clock& clock : quality.clocks) {
    Json entry{{"host", clock.host},
               {"ranks", clock.ranks},
               {"offset_s", nullptr},
               {"drift", nullptr},
               {"uncertainty_s", nullptr}};
    if (clock.uncertainty_ns) {
      entry["offset_s"] = Seconds(clock.offset_ns);
      entry["drift"] = clock.drift;
      entry["uncertainty_s"] = Seconds(*clock.uncertainty_ns);
    } else {
      entry["alignment_unavailable"] = "no traced data flowed both ways between it and the first";
    }
    section["domains"].push_back(std::move(entry));
  }
  return section;
}

}  // namespace

Json ReportDocument(const Run& run, const Summary& summary,
                    const std::vector<std::string>& warnings, size_t most) {
  Json report{{"schema", kReportSchema},          {"run", RunSection(run, summary, warnings)},
              {"findings", Json::array()},        {"ranks", Json::array()},
              {"calls", Json::array()},           {"messages", MessagesEntry(summary.messages)},
              {"clocks", ClocksEntry(run.clocks)}};
  for (const Summary::Rank& rank : summary.ranks) report["ranks"].push_back(RankEntry(rank));
  for (const Summary::Call& call : summary.calls) {
    report["calls"].push_back({{"name", call.name},
                               {"count", call.count},
                               {"time_s", Seconds(call.time_ns)},
                               {"device_count", call.device_count}});
  }
  AddAnalysis(run, summary.analysis, most, report);
  AddActivities(run, summary.activities, report);
  Json shown = Json::array();
  for (size_t at = 0; at < summary.ranks.size(); ++at) {
    if (summary.analysis.ranks[at].is_shown) shown.push_back(std::move(report["ranks"][at]));
  }
  report["ranks"] = std::move(shown);
  return report;
}

std::string JsonReport(const Run& run, const Summary& summary,
                       const std::vector<std::string>& warnings) {
  Json report = ReportDocument(run, summary, warnings, kAllEntries);
  report["messages"]["matrix"] = List(summary.messages.matrix, [](const Summary::Traffic& cell) {
    return Json{{"from", cell.from}, {"to", cell.to}, {"count", cell.count}, {"bytes", cell.bytes}};
  });
  return Dump(report);
}

}  // namespace libprof
