#include "merge/history/comparison.h"

#include <algorithm>
#include <cmath>

namespace libprof {
namespace {

constexpr double kGuessedNoise = 0.02;
constexpr double kLeastNoise = 0.005;

// Student's, for 95% on both sides.
double Quantile(double freedom) {
  constexpr std::array kFew{12.706, 4.303, 3.182, 2.776, 2.571, 2.447, 2.365, 2.306};
  // Equal variances give a whole number, but for rounding.
  const auto whole = static_cast<size_t>(std::max(freedom + 1e-9, 1.0));
  return whole <= kFew.size() ? kFew.at(whole - 1) : 1.96 + 2.7 / freedom;
}

// Welch's interval or, where one side is a single run, the other's interval of prediction.
double NoiseOfRepeats(const Estimate& one, const Estimate& other) {
  const auto ones = static_cast<double>(one.count);
  const auto others = static_cast<double>(other.count);
  if (one.count == 1) return Quantile(others - 1) * other.stddev * std::sqrt(1 + 1 / others);
  if (other.count == 1) return NoiseOfRepeats(other, one);
  const double first = one.stddev * one.stddev / ones;
  const double second = other.stddev * other.stddev / others;
  if (first + second <= 0) return 0;
  const double freedom =
      std::pow(first + second, 2) / (first * first / (ones - 1) + second * second / (others - 1));
  return Quantile(freedom) * std::sqrt(first + second);
}

// How far a single run's figure may be off, going by how its steps or the region's times vary.
double ErrorWithin(const Metric& metric, const Record& record) {
  const Timed* timed =
      Metric{.region = metric.region.empty() ? "step" : metric.region}.TimedIn(record);
  if (timed == nullptr || metric.name != "time" || timed->slowest.timing.count < 3) return 0;
  const Timing& timing = timed->slowest.timing;
  const double root = std::sqrt(static_cast<double>(timing.count - 1));
  return 1.96 * (metric.region.empty() ? timing.stddev_s * root : timing.stddev_s / root);
}

MetricChange ChangeOf(const Metric& metric, const Group& before, const Group& after) {
  const Estimate old_value = metric.Of(before);
  const Estimate new_value = metric.Of(after);
  const bool single = before.size() == 1 && after.size() == 1;
  return MetricChange::Between(
      old_value, new_value,
      single ? std::hypot(ErrorWithin(metric, before[0]), ErrorWithin(metric, after[0])) : 0);
}

std::optional<MetricChange> ChangeOf(std::string_view key, const Group& before,
                                     const Group& after) {
  const std::optional<Estimate> old_value = EstimateOf(before, key);
  const std::optional<Estimate> new_value = EstimateOf(after, key);
  if (!old_value || !new_value) return std::nullopt;
  return MetricChange::Between(*old_value, *new_value);
}

// One that a run lacks took no time there.
ComparedGroup::Region RegionChange(const std::string& name, const Group& before,
                                   const Group& after) {
  const Metric metric{.region = name};
  ComparedGroup::Region region{name};
  std::array<std::vector<double>, 2> times_s;
  bool in_all = true;
  for (const size_t side : {0, 1}) {
    const Group& group = side == 0 ? before : after;
    for (const Record& record : group) {
      const Timed* timed = metric.TimedIn(record);
      in_all = in_all && timed != nullptr;
      times_s.at(side).push_back(metric.Of(record).value_or(0));
      if (timed != nullptr)
        region.critical_s +=
            (side == 0 ? -1 : 1) * timed->critical_s / static_cast<double>(group.size());
    }
  }
  region.change = in_all
                      ? ChangeOf(metric, before, after)
                      : MetricChange::Between(Estimate::Of(times_s[0]), Estimate::Of(times_s[1]));
  return region;
}

// The entry that changed most in the direction of the whole, if that is a fair part of it.
template <typename Entry, typename ChangeIn>
std::optional<size_t> MainCause(const std::vector<Entry>& entries, double whole, ChangeIn change) {
  const auto share = [&](const Entry& entry) { return change(entry) / whole; };
  const auto most = std::ranges::max_element(entries, {}, share);
  if (most == entries.end() || share(*most) < 0.25) return std::nullopt;
  return most - entries.begin();
}

double CriticalChange(const SitePair& site) {
  return site.after.critical_s - site.before.critical_s;
}

void Attribute(const Group& before, ComparedGroup& compared) {
  const Group& after = compared.runs;
  for (const TimePart& part : kParts) {
    const std::optional<MetricChange> change = ChangeOf(part.key, before, after);
    if (change && change->before.max + change->after.max > 0)
      compared.parts.push_back({part, *change});
  }
  compared.in_mpi = ChangeOf(kInMpi.key, before, after);
  if (compared.in_mpi && compared.in_mpi->before.max + compared.in_mpi->after.max > 0 &&
      !ChangeOf("waiting", before, after))
    compared.parts.push_back({kInMpi, *compared.in_mpi});
  compared.path_unavailable = WhyUnknown(before, after, Record::kCriticalPath);
  compared.peak_resident = ChangeOf(Record::kPeakResident, before, after);
  compared.peak_device = ChangeOf(Record::kPeakDevice, before, after);
  for (const Group* group : {&before, &after}) {
    for (const Timed& timed : group->back().timings) {
      if (timed.kind == Timed::kRegion && !timed.name.empty() &&
          std::ranges::count(compared.regions, timed.name, &ComparedGroup::Region::name) == 0) {
        compared.regions.push_back(RegionChange(timed.name, before, after));
      }
    }
  }
  std::ranges::stable_sort(
      compared.regions, std::greater(), [&](const ComparedGroup::Region& region) {
        return std::abs(compared.path_unavailable.empty() ? region.critical_s
                                                          : region.change.Difference());
      });
  compared.sites = PairSites(before, after);
  std::ranges::stable_sort(compared.sites, std::greater(), [](const SitePair& site) {
    return std::max(std::abs(CriticalChange(site)),
                    std::abs(site.after.time_s - site.before.time_s));
  });
}

void FindCauses(const Group& before, ComparedGroup& compared) {
  if (!std::ranges::all_of(before,
                           [](const Record& run) { return Metric().Of(run).has_value(); }) ||
      !std::ranges::all_of(compared.runs,
                           [](const Record& run) { return Metric().Of(run).has_value(); }))
    return;
  const MetricChange time = ChangeOf(Metric(), before, compared.runs);
  if (time.IsWithinNoise()) return;
  const double whole = time.Difference();
  compared.main_part = MainCause(compared.parts, whole, [](const ComparedGroup::Part& part) {
    return part.change.Difference();
  });
  if (!compared.path_unavailable.empty()) return;
  compared.main_region =
      MainCause(compared.regions, whole,
                [](const ComparedGroup::Region& region) { return region.critical_s; });
  compared.main_site = MainCause(compared.sites, whole, CriticalChange);
}

}  // namespace

MetricChange MetricChange::Between(const Estimate& before, const Estimate& after,
                                   double least_noise) {
  const bool guessed = before.count + after.count < 3;
  const double noise = guessed ? kGuessedNoise * before.mean
                               : std::max(NoiseOfRepeats(before, after), kLeastNoise * before.mean);
  return {before, after, std::max(noise, least_noise), guessed};
}

bool MetricChange::IsWithinNoise() const {
  // One slow repeat or step widens the interval, and must not hide that all of them are slower.
  const double gap = std::max(after.min - before.max, before.min - after.max);
  if (gap > (std::min(before.count, after.count) > 2 ? 0.05 : 0.1) * before.mean) return false;
  return std::abs(Difference()) <= noise;
}

void Compare(const Metric& metric, std::vector<ComparedGroup>& compared_groups) {
  const Group& first = compared_groups.front().runs;
  for (ComparedGroup& compared : compared_groups) {
    compared.change = ChangeOf(metric, first, compared.runs);
    if (&compared.runs == &first) continue;
    Attribute(first, compared);
    if (!metric.IsBytes()) FindCauses(first, compared);
  }
  for (ComparedGroup& compared : compared_groups) {
    compared.place = 1 + std::ranges::count_if(compared_groups, [&](const ComparedGroup& other) {
                       return other.change.after.mean < compared.change.after.mean;
                     });
  }
}

std::vector<Trend> FindTrends(const Metric& metric, const std::vector<Record>& records) {
  std::vector<const Record*> all;
  all.reserve(records.size());
  for (const Record& record : records) all.push_back(&record);
  std::vector<std::string> candidates = LabelKeys(records, {"commit"});
  // Names and tags often say which commit it is. Only those that differ within one set runs apart.
  std::map<std::string, std::vector<const Record*>> by_commit;
  for (const Record* record : all) by_commit[record->commit].push_back(record);
  std::vector<std::vector<const Record*>> cells;
  cells.reserve(by_commit.size());
  for (const auto& [commit, cell] : by_commit) cells.push_back(cell);
  std::vector<std::string> keys = KeysThatDiffer({all}, {"program", "ranks"});
  candidates.insert(candidates.begin(), keys.begin(), keys.end());
  for (const std::string& key : KeysThatDiffer(cells, candidates)) {
    if (std::ranges::count(keys, key) == 0) keys.push_back(key);
  }

  std::vector<Trend> trends;
  for (const Record& record : records) {
    const std::string label = keys.empty() ? record.Program() : LabelOf(record, keys);
    auto trend = std::ranges::find(trends, label, &Trend::label);
    if (trend == trends.end()) trend = trends.insert(trend, {label});
    auto point = std::ranges::find(trend->points, record.commit,
                                   [](const Trend::Point& own) { return own.runs[0].commit; });
    if (point == trend->points.end()) point = trend->points.emplace(point);
    point->runs.push_back(record);
  }
  for (Trend& trend : trends) {
    for (size_t at = 0; at < trend.points.size(); ++at) {
      Trend::Point& point = trend.points[at];
      point.value = metric.Of(point.runs);
      if (at != 0) point.change = ChangeOf(metric, trend.points[at - 1].runs, point.runs);
    }
  }
  return trends;
}

}  // namespace libprof
