#include "merge/history/views/figures.h"
#include "merge/report/chart.h"

namespace libprof {
namespace {

std::string CommitOf(const Trend::Point& point) {
  return ValueOf(point.runs[0], "commit").value_or("none");
}

std::string TrendChart(const Metric& metric, const std::vector<Trend>& trends) {
  std::map<std::string, double> starts;
  double most = 0;
  for (const Trend& trend : trends) {
    for (const Trend::Point& point : trend.points) {
      double& start = starts.try_emplace(CommitOf(point), point.runs[0].start_unix_s).first->second;
      start = std::min(start, point.runs[0].start_unix_s);
      most = std::max(most, point.value.mean);
    }
  }
  const Unit unit = Unit::For(metric.IsBytes(), most);
  Chart chart{.title = Capitalised(metric.Title()) + ", " + unit.name, .x_title = "commit"};
  for (const auto& [commit, start] : starts) chart.ticks.push_back({start, commit});
  std::ranges::sort(chart.ticks, {}, &Chart::Tick::x);
  for (size_t at = 0; at < chart.ticks.size(); ++at)
    starts[chart.ticks[at].label] = chart.ticks[at].x = static_cast<double>(at);
  for (const Trend& trend : trends) {
    Chart::Line& line =
        chart.lines.emplace_back(Chart::Line{trend.label, {}, Chart::Line::Style::kMarked});
    for (const Trend::Point& point : trend.points)
      line.points.push_back(
          {starts[CommitOf(point)], point.value.mean / unit.size, point.value.stddev / unit.size});
    std::ranges::sort(line.points, {}, &Chart::Point::x);
  }
  return DrawCharts(chart.title, {{chart}});
}

}  // namespace

Document ShowTrends(const Metric& metric, const std::vector<Trend>& trends) {
  Document document(Capitalised(metric.Title()) + " over commits");
  document.AddSvg(TrendChart(metric, trends));
  for (const Trend& trend : trends) {
    document.AddHeading(trend.label);
    std::vector<Row> rows;
    for (const Trend::Point& point : trend.points) {
      Row& row = rows.emplace_back(
          Row{CommitOf(point), fmt::format("{:%F %R}", StartOf(point.runs[0])),
              Count(point.value.count), Figure(metric.IsBytes(), point.value.mean),
              RangeText(metric, point.value)});
      if (point.change)
        row.insert(row.end(), {RelativeText(*point.change), FindingOn(metric, *point.change)});
    }
    document.AddTable("<<>><><",
                      {"Commit", "First run, UTC", "Runs", "Mean", "Range", "Change", "Verdict"},
                      std::move(rows));
  }
  return document;
}

std::string JsonTrends(const Metric& metric, const std::vector<Trend>& trends,
                       const Warnings& warnings) {
  const auto of_point = [](const Trend::Point& point) {
    const std::string& commit = point.runs[0].commit;
    Json entry{{"runs", IdsOf(point.runs)}, {"value", EstimateEntry(point.value)}};
    Set(entry, "commit", If(!commit.empty(), commit), "commit_unavailable",
        "they did not run in a git checkout");
    if (point.change) entry["change"] = ChangeEntry(*point.change);
    return entry;
  };
  return Dump(
      {{"schema", kHistorySchema},
       {"metric", MetricEntry(metric)},
       {"trends",
        List(trends,
             [&](const Trend& trend) {
               return Json{{"label", trend.label}, {"points", List(trend.points, of_point)}};
             })},
       {"warnings", warnings}});
}

}  // namespace libprof
