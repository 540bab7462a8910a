#include "merge/history/store.h"
#include "merge/history/views/figures.h"
#include "merge/read/locate.h"
#include "merge/read/removed_traces.h"
#include "proto/format.h"

namespace libprof {
namespace {

std::string TagsText(const Record& record) {
  std::vector<std::string> parts;
  for (const auto& [key, value] : record.tags) parts.push_back(fmt::format("{}={}", key, value));
  return fmt::format("{}", fmt::join(parts, ", "));
}

bool HasTrace(const Record& record) {
  if (IsBeingPruned(record.folder)) return false;
  std::error_code ignored;
  // Most have rank 0's, and a large run's folder is slow to list.
  return std::filesystem::exists(record.folder / (RankStem(0, 0) + std::string(kTraceSuffix)),
                                 ignored) ||
         (record.state != Record::kUnreadable && !TraceFiles(record.folder).empty());
}

Row RunRow(const Record& record) {
  const auto figure = [&](const Metric& metric) {
    const std::optional<double> value = metric.Of(record);
    return value ? Figure(metric.IsBytes(), *value) : "-";
  };
  std::vector<std::string> notes;
  if (record.is_baseline) notes.emplace_back("baseline");
  if (record.state != Record::kFinished) notes.push_back(record.state);
  if (!HasTrace(record)) notes.emplace_back("no trace");
  return {record.id,
          record.name,
          Count(record.ranks),
          record.nodes > 1 ? Count(record.nodes) : "",
          record.gpus != 0 ? Count(record.gpus) : "",
          figure({}),
          figure({"memory"}),
          ValueOf(record, "commit").value_or(""),
          TagsText(record),
          fmt::format("{}", fmt::join(notes, ", "))};
}

Row TimingRow(std::string what, const Timing& timing, std::string imbalance = "") {
  return {std::move(what),       Count(timing.count), Time(timing.first_s),
          Time(timing.min_s),    Time(timing.max_s),  Time(timing.mean_s),
          Time(timing.stddev_s), Time(timing.last_s), std::move(imbalance)};
}

Json TimingEntry(Json entry, const Timing& timing) {
  entry.update({{"count", timing.count},
                {"first_s", timing.first_s},
                {"min_s", timing.min_s},
                {"max_s", timing.max_s},
                {"mean_s", timing.mean_s},
                {"stddev_s", timing.stddev_s},
                {"last_s", timing.last_s},
                {"total_s", timing.total_s}});
  return entry;
}

Json TimedEntry(const Timed& timed) {
  const auto of_rank = [](const RankTiming& own) {
    return TimingEntry({{"rank", own.rank}}, own.timing);
  };
  Json entry = TimingEntry(
      {{"kind", timed.kind}, {"name", timed.kind == Timed::kRegion ? timed.name : timed.kind}},
      timed.all);
  entry.update(
      {{"imbalance", timed.imbalance},
       {"slowest", of_rank(timed.slowest)},
       {"ranks", List(timed.ranks, of_rank)},
       {"devices", List(timed.devices,
                        [](const DeviceTiming& own) {
                          return TimingEntry({{"rank", own.rank}, {"uuid", own.uuid}}, own.timing);
                        })},
       {"omitted", timed.omitted}});
  for (const auto& [key, value] : timed.compiled)
    entry["compilation"][key] =
        key == Timed::kCompileTime ? Json(value) : Json(TickScale::Clamp(value));
  return entry;
}

Json RunEntry(const Record& record) {
  Json entry{{"id", record.id},
             {"name", record.name},
             {"tags", record.tags},
             {"state", record.state},
             {"baseline", record.is_baseline},
             {"start_unix_s", record.start_unix_s},
             {"command", record.command},
             {"ranks", record.ranks},
             {"nodes", record.nodes},
             {"hosts", record.hosts},
             {"gpus", record.gpus},
             {"gpu_names", record.gpu_names},
             {"libraries", record.libraries}};
  const auto set = [&](const std::string& key, const std::string& text, std::string_view reason) {
    Set(entry, key.c_str(), If(!text.empty(), text), (key + "_unavailable").c_str(), reason);
  };
  set("mpi_library", record.mpi_library, "it did not start MPI");
  set("commit", record.commit, "it did not run in a git checkout");
  set("branch", record.branch, "it did not run on a git branch");
  set("trace", HasTrace(record) ? std::filesystem::absolute(record.folder).string() : "",
      "its traces were removed");
  const std::filesystem::path timeline = TimelineFolder(record);
  std::error_code ignored;
  set("xprof", std::filesystem::exists(timeline, ignored) ? timeline.string() : "",
      HasTrace(record) ? "it has not been merged" : "its traces were removed");
  const std::string why =
      record.timings.empty() ? "the run is " + record.state : "it was not measured";
  Set(entry, "time_s", Metric().Of(record), "time_unavailable", why);
  for (const std::string_view key : {Record::kPeakResident, Record::kPeakDevice}) {
    const std::optional<double> bytes = record.Measure(key);
    Set(entry, fmt::format("{}_bytes", key).c_str(),
        If(bytes.has_value(), TickScale::Clamp(bytes.value_or(0))),
        fmt::format("{}_unavailable", key).c_str(), why);
  }
  for (const TimePart& part : kParts) {
    Set(entry["parts"], fmt::format("{}_s", part.key).c_str(), record.Measure(part.key),
        fmt::format("{}_unavailable", part.key).c_str(), record.WhyUnknown(part.key, why));
  }
  Set(entry, "mpi_s", record.Measure(kInMpi.key), "mpi_unavailable",
      record.WhyUnknown(kInMpi.key, why));
  Set(entry, "ideal_network_s", record.Measure(Record::kIdeal), "ideal_network_unavailable",
      record.WhyUnknown(Record::kIdeal, why));
  entry["timings"] = List(record.timings, TimedEntry);
  entry["notes"] = record.notes;
  return entry;
}

void AddTimingRows(const Timed& timed, std::vector<Row>& rows) {
  rows.push_back(TimingRow(
      timed.kind == Timed::kRegion ? "region " + Shortened(timed.name) : timed.kind, timed.all,
      timed.ranks.size() > 1 ? fmt::format("{:.2f}, rank {}", timed.imbalance, timed.slowest.rank)
                             : ""));
  for (const RankTiming& own : timed.ranks) {
    if (timed.ranks.size() > 1)
      rows.push_back(TimingRow(fmt::format("  rank {}", own.rank), own.timing));
  }
  for (const DeviceTiming& own : timed.devices)
    rows.push_back(
        TimingRow(fmt::format("  rank {} on {}", own.rank, own.uuid.substr(0, 12)), own.timing));
  if (timed.omitted != 0) rows.push_back({fmt::format("  and {} between", Count(timed.omitted))});
}

}  // namespace

Document ShowRuns(const std::vector<Record>& records) {
  Document document(Count(records.size(), "run"));
  std::vector<Row> rows(records.size());
  std::ranges::transform(records, rows.begin(), RunRow);
  document.AddTable(
      "<<>>>>><<<",
      {"Run", "Name", "Ranks", "Nodes", "GPUs", "Time", "Memory", "Commit", "Tags", "Note"},
      std::move(rows));
  return document;
}

Document ShowTags(const std::vector<Record>& records) {
  Document document("Tags and values of " + Count(records.size(), "run"));
  std::vector<Row> rows;
  for (const auto& [key, values] : ValuesIn(records)) {
    std::vector<std::pair<std::string, size_t>> sorted(values.begin(), values.end());
    std::ranges::stable_sort(sorted, {},
                             [](const auto& entry) { return ParseExtents(entry.first); });
    for (const auto& entry : sorted)
      rows.push_back({&entry == sorted.data() ? key : "", entry.first, Count(entry.second)});
  }
  document.AddTable("<<>", {"Tag", "Value", "Runs"}, std::move(rows));
  return document;
}

Document ShowTimings(const std::vector<Record>& records) {
  Document document("Timings of " + Count(records.size(), "run"));
  document.AddParagraph(
      "All but the count and the first time leave the first out, unless it is the only one.");
  for (const Record& record : records) {
    document.AddHeading(record.name.empty() ? record.id
                                            : fmt::format("{} ({})", record.id, record.name));
    if (record.timings.empty())
      document.AddParagraph(fmt::format("It is {}, and has none.", record.state));
    std::vector<Row> rows;
    for (const Timed& timed : record.timings) AddTimingRows(timed, rows);
    document.AddTable(
        "<>>>>>>><",
        {"", "Count", "First", "Min", "Max", "Mean", "Std dev", "Last", "Slowest / mean"},
        std::move(rows));
    for (const std::string& note : record.notes) document.AddParagraph(Capitalised(note) + ".");
    if (const std::string why = record.WhyUnknown("waiting"); !why.empty())
      document.AddParagraph(fmt::format("Waiting and transfers are not known: {}.", why));
  }
  return document;
}

std::string JsonRuns(const std::vector<Record>& records, const Warnings& warnings) {
  return Dump({{"schema", kHistorySchema},
               {"runs", List(records, RunEntry)},
               {"tags", ValuesIn(records)},
               {"warnings", warnings}});
}

}  // namespace libprof
