#include <set>

#include "merge/history/views/figures.h"
#include "merge/report/chart.h"

namespace libprof {
namespace {

constexpr size_t kMaxChanges = 8;

std::string Headline(const Metric& metric, const ComparedGroup& first, const ComparedGroup& own) {
  const MetricChange& change = own.change;
  const std::string relative = RelativeText(change);
  std::string text = fmt::format(
      "The {} changes by {}{} from {} to {}, which is {} the noise of {}.", metric.Title(),
      SignedFigure(metric.IsBytes(), change.Difference()),
      relative.empty() ? "" : " (" + relative + ")", first.label, own.label,
      change.IsWithinNoise() ? "within" : "beyond", Figure(metric.IsBytes(), change.noise));
  if (!change.IsWithinNoise() && std::abs(change.Difference()) <= change.noise)
    text = text.substr(0, text.rfind(", which")) + ", and the two sides' runs lie far apart.";
  std::vector<std::string> causes;
  if (own.main_part) {
    const ComparedGroup::Part& part = own.parts[*own.main_part];
    causes.push_back(
        fmt::format("{} ({})", part.part.words, SignedFigure(false, part.change.Difference())));
  }
  if (own.main_region) {
    const ComparedGroup::Region& region = own.regions[*own.main_region];
    causes.push_back(fmt::format("the region {} ({})", Shortened(region.name),
                                 SignedFigure(false, region.critical_s)));
  }
  if (own.main_site) {
    const SitePair& site = own.sites[*own.main_site];
    causes.push_back(
        fmt::format("{} ({})", site.after.text,
                    SignedFigure(false, site.after.critical_s - site.before.critical_s)));
  }
  if (!causes.empty()) text += fmt::format(" Look at {}.", fmt::join(causes, "; at "));
  return text;
}

Row ChangeRow(std::string what, bool is_bytes, const MetricChange& change) {
  return {std::move(what),
          Figure(is_bytes, change.before.mean),
          Figure(is_bytes, change.after.mean),
          SignedFigure(is_bytes, change.Difference()),
          RelativeText(change),
          change.IsWithinNoise() ? "within the noise" : ""};
}

// Returns why they are not known.
std::set<std::string> AddUnknownParts(const Group& before, const Group& after,
                                      std::vector<Row>& rows) {
  std::set<std::string> reasons;
  for (const TimePart& part : kParts) {
    std::string why = WhyUnknown(before, after, part.key);
    if (why.empty()) continue;
    const auto cell = [&](const Group& group) {
      const std::optional<Estimate> time = EstimateOf(group, part.key);
      return time ? Time(time->mean) : "not known";
    };
    rows.push_back({std::string(part.words), cell(before), cell(after), "not known"});
    reasons.insert(std::move(why));
  }
  return reasons;
}

void AddAttribution(const Group& before, const ComparedGroup& own, Document& document) {
  std::vector<Row> rows;
  for (const ComparedGroup::Part& part : own.parts)
    rows.push_back(ChangeRow(std::string(part.part.words), false, part.change));
  const std::set<std::string> reasons = AddUnknownParts(before, own.runs, rows);
  if (own.peak_resident)
    rows.push_back(ChangeRow("highest peak of memory", true, *own.peak_resident));
  if (own.peak_device)
    rows.push_back(ChangeRow("highest peak of GPU memory", true, *own.peak_device));
  document.AddTable("<>>>><", {"For each rank", "Before", "After", "Change", "", ""},
                    std::exchange(rows, {}));
  for (const std::string& why : reasons)
    document.AddParagraph(
        fmt::format("Those parts and the critical path are not known for {}.", why));

  for (const ComparedGroup::Region& region : own.regions) {
    if (rows.size() == kMaxChanges) break;
    Row& row = rows.emplace_back(ChangeRow(Shortened(region.name), false, region.change));
    row.insert(row.end() - 1,
               own.path_unavailable.empty() ? SignedFigure(false, region.critical_s) : "");
  }
  document.AddTable("<>>>>><",
                    {"Region, each time", "Before", "After", "Change", "", "Critical path", ""},
                    std::exchange(rows, {}));

  for (const SitePair& site : own.sites) {
    if (rows.size() == kMaxChanges) break;
    const double critical_s = site.after.critical_s - site.before.critical_s;
    rows.push_back({Time(site.before.time_s), Time(site.after.time_s),
                    SignedFigure(false, site.after.time_s - site.before.time_s),
                    critical_s != 0 ? SignedFigure(false, critical_s) : "", site.after.part,
                    site.after.text});
  }
  document.AddTable(">>>><<", {"Before", "After", "Change", "Critical path", "Part", "Site"},
                    std::move(rows));
}

std::string PartsChart(const std::vector<ComparedGroup>& compared_groups) {
  double most = 0;
  for (const ComparedGroup& own : compared_groups)
    most = std::max(most, Metric().Of(own.runs[0]).value_or(0));
  const Unit unit = Unit::For(false, most);
  Chart chart{.title = "The mean rank's time, " + unit.name};
  for (size_t at = 0; at < compared_groups.size(); ++at)
    chart.ticks.push_back({static_cast<double>(at), compared_groups[at].label});
  std::vector<TimePart> parts(kParts.begin(), kParts.begin() + kHostParts);
  parts.push_back(kInMpi);
  for (const TimePart& part : parts) {
    Chart::Line line{std::string(part.words), {}, Chart::Line::Style::kBars};
    for (size_t at = 0; at < compared_groups.size(); ++at) {
      if (part.key == kInMpi.key && EstimateOf(compared_groups[at].runs, "waiting")) continue;
      const std::optional<Estimate> time = EstimateOf(compared_groups[at].runs, part.key);
      if (time && time->mean > 0)
        line.points.push_back({static_cast<double>(at), time->mean / unit.size});
    }
    if (!line.points.empty()) chart.lines.push_back(std::move(line));
  }
  return chart.lines.empty() ? "" : DrawCharts(chart.title, {{chart}});
}

Json SitePairEntry(const SitePair& site) {
  return {{"site", site.after.text},
          {"part", site.after.part},
          {"before_s", site.before.time_s},
          {"after_s", site.after.time_s},
          {"critical_s", site.after.critical_s - site.before.critical_s}};
}

void AddAttribution(const Group& before, const ComparedGroup& own, Json& entry) {
  const auto set = [&](Json& object, const std::string& key,
                       const std::optional<MetricChange>& change) {
    object[key] = change ? ChangeEntry(*change) : Json();
    if (change) return;
    const std::string why = WhyUnknown(before, own.runs, key);
    object[key + "_unavailable"] =
        why.empty() ? "one side or both have none" : "not known for " + why;
  };
  for (const TimePart& part : kParts) {
    const auto found = std::ranges::find(
        own.parts, part.key, [](const ComparedGroup::Part& one) { return one.part.key; });
    set(entry["parts"], std::string(part.key),
        found != own.parts.end() ? std::optional(found->change) : std::nullopt);
  }
  set(entry, std::string(kInMpi.key), own.in_mpi);
  set(entry, "peak_rss", own.peak_resident);
  set(entry, "peak_device", own.peak_device);
  entry["regions"] = List(own.regions, [](const ComparedGroup::Region& region) {
    return Json{{"name", region.name},
                {"change", ChangeEntry(region.change)},
                {"critical_s", region.critical_s}};
  });
  entry["sites"] = List(own.sites, SitePairEntry);
  if (!own.path_unavailable.empty()) {
    for (const char* list : {"regions", "sites"}) {
      for (Json& one : entry[list])
        one.update({{"critical_s", nullptr},
                    {"critical_unavailable", "not known for " + own.path_unavailable}});
    }
  }
  entry["cause"] = {{"part", own.main_part ? Json(own.parts[*own.main_part].part.key) : Json()},
                    {"region", own.main_region ? Json(own.regions[*own.main_region].name) : Json()},
                    {"site", own.main_site ? Json(own.sites[*own.main_site].after.text) : Json()}};
}

}  // namespace

Document ShowComparison(const Metric& metric, const std::vector<ComparedGroup>& compared_groups) {
  const ComparedGroup& first = compared_groups.front();
  Document document(fmt::format("{}, against {}", Capitalised(metric.Title()), first.label));
  std::vector<Row> rows;
  bool guessed = false;
  for (const ComparedGroup& own : compared_groups) {
    const Estimate& value = own.change.after;
    Row& row = rows.emplace_back(Row{Count(own.place), own.label, Count(value.count),
                                     Count(own.runs[0].ranks), Figure(metric.IsBytes(), value.mean),
                                     RangeText(metric, value)});
    if (&own == &first) continue;
    row.insert(row.end(), {RelativeText(own.change), FindingOn(metric, own.change)});
    guessed = guessed || own.change.noise_is_guessed;
  }
  document.AddTable("><>>><><",
                    {"Place", "Run", "Repeats", "Ranks", "Mean", "Range", "Change", "Verdict"},
                    std::move(rows));
  if (guessed)
    document.AddParagraph(
        "Between single runs the noise is a guess. `prof run --repeat 5` measures it.");
  document.AddSvg(PartsChart(compared_groups));
  for (const ComparedGroup& own : compared_groups) {
    if (&own == &first) continue;
    document.AddHeading(fmt::format("{} against {}", own.label, first.label));
    document.AddParagraph(Headline(metric, first, own));
    AddAttribution(first.runs, own, document);
  }
  return document;
}

std::string JsonComparison(const Metric& metric, const std::vector<ComparedGroup>& compared_groups,
                           std::optional<double> threshold, const Warnings& warnings) {
  const auto describe = [&](const ComparedGroup& own) {
    Json entry{{"label", own.label},
               {"runs", IdsOf(own.runs)},
               {"place", own.place},
               {"value", EstimateEntry(own.change.after)}};
    if (&own == compared_groups.data()) return entry;
    entry["change"] = ChangeEntry(own.change);
    entry["text"] = Headline(metric, compared_groups.front(), own);
    if (threshold) entry["regression"] = own.change.IsRegression(*threshold);
    AddAttribution(compared_groups.front().runs, own, entry);
    return entry;
  };
  return Dump({{"schema", kHistorySchema},
               {"metric", MetricEntry(metric)},
               {"groups", List(compared_groups, describe)},
               {"warnings", warnings}});
}

}  // namespace libprof
