#include "merge/history/scaling.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <numeric>
#include <set>

#include "merge/base/error.h"
#include "merge/base/formatter.h"

namespace libprof {
namespace {

constexpr size_t kMaxGrowing = 10;
// Sizes are rounded to whole cells, so a worker's share is seldom the same.
constexpr double kSameShare = 1.05;

std::string JoinedTags(const Record& record, std::initializer_list<const char*> keys) {
  std::vector<std::string> values;
  for (const char* key : keys) {
    if (const auto value = record.tags.find(key); value != record.tags.end())
      values.push_back(value->second);
  }
  return fmt::format("{}", fmt::join(values, "x"));
}

// 0 if it is not a size.
double Volume(const std::string& size) {
  const std::vector<double> extents = ParseExtents(size);
  return extents.empty() ? 0
                         : std::accumulate(extents.begin(), extents.end(), 1.0, std::multiplies());
}

struct Placed {
  const Record* record = nullptr;
  double x = 0;
  std::string size;
  std::pair<double, std::string> panel;  // Its place among the others, and its title.
};

std::vector<Placed> Place(const ScalingStudy& study, const std::vector<Record>& records,
                          std::vector<std::string>& warnings) {
  std::vector<Placed> placed;
  for (const Record& record : records) {
    Placed own{&record, 0, SizeOf(record, study.size_tag)};
    if (study.IsOfSize()) {
      own.x = Volume(own.size);
      own.panel = {record.ranks, Count(record.ranks, "rank")};
    } else {
      own.x = ParseReal(ValueOf(record, study.against).value_or("")).value_or(0);
      own.panel = {Volume(own.size), own.size.empty() ? "" : study.size_tag + " " + own.size};
    }
    if (own.x > 0 && study.metric.Of(record) > 0) placed.push_back(own);
  }
  if (placed.size() == records.size()) return placed;
  const std::string lack = study.IsOfSize() ? "numeric size" : study.against;
  const std::string remedy =
      fmt::format("Give them one with `prof runs --where CONDITION --tag {}={}`.",
                  Printable(study.IsOfSize() ? study.size_tag : study.against),
                  study.IsOfSize() ? "128x128x128" : "N");
  const std::string title = Printable(study.metric.Title());
  if (placed.empty())
    throw Error(fmt::format("no run has {} and a {} above 0.\n{}", lack, title, remedy));
  warnings.push_back(fmt::format("left out {} with no {}, or a {} of 0.\n{}",
                                 Count(records.size() - placed.size(), "run"), lack, title,
                                 remedy));
  return placed;
}

// Whether any panel, or any series in it, has runs at two values of x.
bool DrawsALine(const std::vector<Placed>& placed, const std::vector<std::string>& keys) {
  std::map<std::pair<std::string, std::string>, double> firsts;
  return std::ranges::any_of(placed, [&](const Placed& own) {
    return firsts.try_emplace({own.panel.second, LabelOf(*own.record, keys)}, own.x)
               .first->second != own.x;
  });
}

// A panel for each size that a worker has. A tag that does not grow with them is taken for that.
void PanelByShare(std::vector<Placed>& placed, std::vector<std::string>& warnings) {
  std::vector<Placed> shared = placed;
  const auto share = [](const Placed& own) { return Volume(own.size) / own.x; };
  std::ranges::stable_sort(shared, {}, share);
  double least = 0;
  for (Placed& own : shared) {
    if (share(own) > least * kSameShare) least = share(own);
    if (least > 0) own.panel = {least, fmt::format("size {:g} each", least)};
  }
  if (DrawsALine(shared, {})) {
    placed = std::move(shared);
  } else if (!DrawsALine(placed, {})) {
    for (Placed& own : placed) own.panel = {};
    if (!DrawsALine(placed, {})) return;
    warnings.emplace_back(
        "the sizes do not grow in step with the workers, and all are taken for one study.\nIf a "
        "size "
        "is an edge's length, write it in full, as 128x128x128.");
  }
}

std::vector<std::string> SeriesKeys(const ScalingStudy& study, const std::vector<Record>& records,
                                    const std::vector<Placed>& placed,
                                    std::vector<std::string>& warnings) {
  if (!study.series.empty()) {
    for (const std::string& key : study.series) Filtered(records, {key + "="});
    return study.series;
  }
  std::vector<const Record*> all;
  std::map<std::tuple<std::string, double, std::string>, std::vector<const Record*>> points;
  for (const Placed& own : placed) {
    all.push_back(own.record);
    points[{own.panel.second, own.x, DecompositionOf(*own.record)}].push_back(own.record);
  }
  // These are different things to time, wherever their runs lie.
  std::vector<std::string> keys;
  for (const char* key : {"program", "function", "precision", "backend"}) {
    if (!KeysThatDiffer({all}, {key}).empty()) keys.emplace_back(key);
  }
  std::vector<std::vector<const Record*>> cells;
  cells.reserve(points.size());
  for (const auto& [point, cell] : points) cells.push_back(cell);
  std::vector<std::string> candidates = keys;
  candidates.insert(candidates.end(), {"ranks", "nodes", "gpus"});
  std::ranges::copy(LabelKeys(records, ShapeTags(study.size_tag)), std::back_inserter(candidates));
  for (const std::string& key : KeysThatDiffer(cells, candidates)) {
    if (std::ranges::count(keys, key) != 0) continue;
    const bool drew = DrawsALine(placed, keys);
    keys.push_back(key);
    if (!drew || DrawsALine(placed, keys)) continue;
    keys.pop_back();
    warnings.push_back(fmt::format(
        "runs that differ in {} are taken for repeats.\nChoose among them with --where.",
        ShellWord(key)));
  }
  return keys;
}

// The run's time is the mean rank's work, the slowest rank's excess, and the rest.
std::optional<Curve::Losses> SplitTime(const Curve::Point& point) {
  const std::optional<Estimate> compute = EstimateOf(point.runs, "compute");
  const std::optional<Estimate> gpu_wait = EstimateOf(point.runs, "gpu_wait");
  const std::optional<Estimate> most = EstimateOf(point.runs, Record::kMaxCompute);
  if (!compute || !gpu_wait || !most) return std::nullopt;
  const double work = compute->mean + gpu_wait->mean;
  Curve::Losses parts{most->mean - work, point.value.mean - most->mean, work};
  if (const std::optional<Estimate> ideal = EstimateOf(point.runs, Record::kIdeal))
    parts.transfer = point.value.mean - ideal->mean;
  return parts;
}

// `scale` takes the first point's times to this one's ideal.
void MeasureLosses(const Curve::Point& first, double scale, Curve::Point& point) {
  const std::optional<Curve::Losses> base = SplitTime(first);
  const std::optional<Curve::Losses> own = SplitTime(point);
  point.why_unknown =
      WhyUnknown(point.runs, first.runs, base && own ? Record::kIdeal : Record::kMaxCompute);
  if (!base || !own) return;
  const auto lost = [&](double own_s, double base_s) {
    return (own_s - base_s * scale) / point.value.mean;
  };
  Curve::Losses losses{lost(own->imbalance, base->imbalance),
                       lost(own->communication, base->communication),
                       lost(own->computation, base->computation)};
  if (own->transfer && base->transfer) losses.transfer = lost(*own->transfer, *base->transfer);
  point.lost = losses;
}

void MeasurePoints(const Metric& metric, std::vector<Curve::Point>& points) {
  for (Curve::Point& point : points) {
    point.value = metric.Of(point.runs);
    const Timed* timed = metric.name == "time" ? metric.TimedIn(point.runs[0]) : nullptr;
    if (point.runs.size() > 1) {
      point.error = point.value.stddev;
    } else if (timed != nullptr && timed->slowest.timing.stddev_s > 0) {
      point.error = timed->slowest.timing.stddev_s;
    }
  }
  std::ranges::stable_sort(
      points, {}, [](const Curve::Point& point) { return std::pair(point.x, point.value.mean); });
  for (size_t at = 1; at < points.size(); ++at)
    points[at].is_fastest = points[at].x != points[at - 1].x;
}

void FindGrowing(Curve& curve) {
  const Curve::Point& first = curve.points.front();
  const Curve::Point& last =
      *std::ranges::find(curve.points, curve.points.back().x, &Curve::Point::x);
  for (const SitePair& site : PairSites(first.runs, last.runs)) {
    // One rank often makes other calls than many do, and the same code then comes before another.
    if (site.after.part == "compute" && site.before.time_s == 0) continue;
    const double excess_s = site.after.time_s - site.before.time_s * last.ideal / first.ideal;
    if (excess_s > 0.001 * last.value.mean) curve.growing.push_back({site, excess_s});
  }
  std::ranges::stable_sort(curve.growing, std::greater(), &Curve::Growth::excess_s);
  curve.growing.resize(std::min(curve.growing.size(), kMaxGrowing));
}

void MeasureCurve(const ScalingStudy& study, Curve& curve) {
  MeasurePoints(study.metric, curve.points);
  if (!study.all_decompositions)
    std::erase_if(curve.points, [](const Curve::Point& point) { return !point.is_fastest; });
  const Curve::Point& first = curve.points.front();
  for (Curve::Point& point : curve.points) {
    point.ideal_speedup = point.x / first.x;
    double scale = study.weak ? 1 : 1 / point.ideal_speedup;
    if (study.IsOfSize()) scale = point.ideal_speedup;
    point.ideal = first.value.mean * scale;
    if (study.metric.IsRunTime()) MeasureLosses(first, scale, point);
  }
  if (study.metric.IsRunTime()) FindGrowing(curve);
}

}  // namespace

std::string SizeOf(const Record& record, const std::string& size_tag) {
  const auto tag = record.tags.find(size_tag);
  return tag != record.tags.end() ? tag->second : JoinedTags(record, {"x", "y", "z"});
}

std::string DecompositionOf(const Record& record) {
  const auto tag = record.tags.find("decomposition");
  return tag != record.tags.end() ? tag->second : JoinedTags(record, {"px", "py"});
}

std::vector<std::string> ShapeTags(const std::string& size_tag) {
  return {size_tag, "x", "y", "z", "decomposition", "px", "py"};
}

std::vector<Curve> FindCurves(const ScalingStudy& study, const std::vector<Record>& records,
                              std::vector<std::string>& warnings) {
  std::vector<Placed> placed = Place(study, records, warnings);
  if (study.weak) PanelByShare(placed, warnings);
  std::vector<std::string> keys = SeriesKeys(study, records, placed, warnings);
  // Each CSV file is a series.
  const bool by_source = std::ranges::any_of(
      records, [&](const Record& record) { return record.source != records[0].source; });
  if (by_source && study.series.empty()) std::erase(keys, "program");

  std::map<std::pair<std::pair<double, std::string>, std::string>, Curve> curves;
  for (const Placed& own : placed) {
    const Record& record = *own.record;
    std::string label = LabelOf(record, keys);
    if ((by_source && study.series.empty()) || label.empty()) {
      const std::string origin = record.source.empty() ? record.Program() : record.source;
      label = label.empty() || label == origin ? origin : fmt::format("{}, {}", origin, label);
    }
    Curve& curve =
        curves.try_emplace({own.panel, label}, Curve{own.panel.second, label}).first->second;
    const std::string decomposition = DecompositionOf(record);
    auto point = std::ranges::find_if(curve.points, [&](const Curve::Point& known) {
      return known.x == own.x && known.decomposition == decomposition;
    });
    if (point == curve.points.end())
      point = curve.points.insert(point, {own.x, own.size, decomposition});
    point->runs.push_back(record);
  }
  std::vector<Curve> list;
  for (auto& [key, curve] : curves) MeasureCurve(study, list.emplace_back(std::move(curve)));
  if (std::ranges::all_of(list, [](const Curve& curve) {
        return curve.points.front().x == curve.points.back().x;
      })) {
    warnings.push_back(fmt::format(
        "no series has runs at two values of {}, so nothing scales.{}", study.against,
        study.weak || study.IsOfSize() ? "" : "\nIf the size grows with them, add --weak."));
  }
  return list;
}

}  // namespace libprof
