#include "merge/history/metric.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <cmath>
#include <numeric>

#include "merge/base/error.h"
#include "merge/base/formatter.h"

namespace libprof {
namespace {

// Each is a field of a Timing, or else one of a Record's measures.
struct MetricKind {
  std::string_view name;
  std::string_view words;
  double Timing::*field = nullptr;
  std::string_view measure;
};

constexpr auto kMetricKinds = std::to_array<MetricKind>({
    {"time", "time", &Timing::mean_s},
    {"first", "first time", &Timing::first_s},
    {"min", "shortest time", &Timing::min_s},
    {"max", "longest time", &Timing::max_s},
    {"mean", "mean time", &Timing::mean_s},
    {"last", "last time", &Timing::last_s},
    {"compute", "compute time", nullptr, "compute"},
    {"waiting", "waiting time", nullptr, "waiting"},
    {"transfer", "transfer time", nullptr, "transfer"},
    {"mpi", "time in MPI", nullptr, kInMpi.key},
    {"kernels", "kernel time", nullptr, "kernels"},
    {"memory", "peak memory", nullptr, Record::kPeakResident},
    {"gpu-memory", "peak GPU memory", nullptr, Record::kPeakDevice},
});

const MetricKind& KindOf(const Metric& metric) {
  return kMetricKinds.at(std::ranges::find(kMetricKinds, metric.name, &MetricKind::name) -
                         kMetricKinds.begin());
}

using SitesByStem = std::map<std::pair<std::string, std::string>, std::vector<SiteTime>>;

// What the runs of both sides know of their sites.
struct SiteDetail {
  bool has_waits = true;
  bool has_code = true;
};

// Those of a stem are in order of their lines.
SitesByStem MeanSites(const Group& group, const SiteDetail& detail) {
  SitesByStem sites;
  const auto add = [&](SiteTime site) {
    const bool is_call =
        site.part == "waiting" || site.part == "transfer" || site.part == kInMpi.key;
    if (!is_call && !detail.has_code) return;
    if (is_call && !detail.has_waits) site.part = kInMpi.key;
    std::vector<SiteTime>& own = sites[{site.part, site.stem}];
    auto sum = std::ranges::find(own, site.text, &SiteTime::text);
    if (sum == own.end()) {
      sum = own.insert(std::ranges::upper_bound(own, site.line, {}, &SiteTime::line),
                       {site.part, site.text, site.stem, site.line});
    }
    if (sum->section.empty()) sum->section = site.section;
    sum->time_s += site.time_s / static_cast<double>(group.size());
    if (detail.has_waits) sum->critical_s += site.critical_s / static_cast<double>(group.size());
  };
  for (const Record& record : group) std::ranges::for_each(record.sites, add);
  return sites;
}

void PairStem(const std::vector<SiteTime>& before, std::vector<SiteTime> after,
              std::vector<SitePair>& pairs) {
  const bool by_order = before.size() == after.size() && after.front().line != 0;
  for (const SiteTime& site : before) {
    const auto partner =
        by_order ? after.begin() : std::ranges::find(after, site.text, &SiteTime::text);
    pairs.push_back({site, partner != after.end() ? *partner : SiteTime{site.part, site.text}});
    if (partner != after.end()) after.erase(partner);
  }
  for (const SiteTime& site : after) pairs.push_back({{}, site});
}

// It is named for the first that has much of the time, since the largest may change by chance.
SitePair Pooled(const std::vector<SitePair>& members) {
  if (members.size() == 1) return members[0];
  const auto time_of = [](const SitePair& pair) { return pair.before.time_s + pair.after.time_s; };
  const double most_s = time_of(std::ranges::max(members, {}, time_of));
  const auto named = std::ranges::find_if(
      members, [&](const SitePair& pair) { return time_of(pair) >= most_s / 8; });
  const SiteTime& name = (named != members.end() ? *named : members[0]).after;
  SitePair sum{{}, {name.part, name.text + ", or the calls in its place"}};
  for (const SitePair& pair : members) {
    for (SiteTime SitePair::*side : {&SitePair::before, &SitePair::after}) {
      (sum.*side).time_s += (pair.*side).time_s;
      (sum.*side).critical_s += (pair.*side).critical_s;
    }
  }
  return sum;
}

std::vector<SitePair> PoolSections(const std::vector<SitePair>& pairs) {
  std::vector<size_t> pools(pairs.size());
  std::iota(pools.begin(), pools.end(), 0);
  for (SiteTime SitePair::*side : {&SitePair::before, &SitePair::after}) {
    std::map<std::string, size_t> firsts;
    for (size_t at = 0; at < pairs.size(); ++at) {
      const std::string& section = (pairs[at].*side).section;
      if (section.empty()) continue;
      const size_t from = pools[at];
      const size_t to = pools[firsts.try_emplace(section, at).first->second];
      std::ranges::replace(pools, from, to);
    }
  }
  std::map<size_t, std::vector<SitePair>> members;
  for (size_t at = 0; at < pairs.size(); ++at) members[pools[at]].push_back(pairs[at]);
  std::vector<SitePair> pooled;
  pooled.reserve(members.size());
  for (const auto& [pool, own] : members) pooled.push_back(Pooled(own));
  return pooled;
}

}  // namespace

Estimate Estimate::Of(const std::vector<double>& values) {
  if (values.empty()) return {};
  const auto count = static_cast<double>(values.size());
  const double mean = std::accumulate(values.begin(), values.end(), 0.0) / count;
  double squares = 0;
  for (const double value : values) squares += (value - mean) * (value - mean);
  const auto [min, max] = std::ranges::minmax(values);
  return {values.size(), mean, std::sqrt(squares / std::max(count - 1, 1.0)), min, max};
}

std::vector<std::string> Metric::Names() {
  std::vector<std::string> names(kMetricKinds.size());
  std::ranges::transform(kMetricKinds, names.begin(), &MetricKind::name);
  return names;
}

bool Metric::HasRegions() const { return KindOf(*this).field != nullptr; }

std::string Metric::Title() const {
  return fmt::format("{}{}", KindOf(*this).words, region.empty() ? "" : " of " + Shortened(region));
}

const Timed* Metric::TimedIn(const Record& record) const {
  const Timed* found = nullptr;
  for (const Timed& timed : record.timings) {
    if (region.empty()
            ? timed.kind == Timed::kRun
            : timed.name == region || (timed.kind == Timed::kStep && region == timed.kind))
      found = &timed;
  }
  return found;
}

std::optional<double> Metric::Of(const Record& record) const {
  const MetricKind& kind = KindOf(*this);
  if (kind.field == nullptr) return record.Measure(kind.measure);
  const Timed* timed = TimedIn(record);
  if (timed == nullptr) return std::nullopt;
  const double value = (name == "time" ? timed->slowest.timing : timed->all).*kind.field;
  return std::isnan(value) ? std::nullopt : std::optional(value);
}

Estimate Metric::Of(const Group& group) const {
  std::vector<double> values;
  for (const Record& record : group) {
    const std::optional<double> value = Of(record);
    if (!value) throw Error(WhyLacking(record));
    values.push_back(*value);
  }
  return Estimate::Of(values);
}

std::string Metric::WhyLacking(const Record& record) const {
  constexpr size_t kMaxNamed = 8;
  if (const std::string why = record.WhyUnknown(KindOf(*this).measure); !why.empty()) {
    return fmt::format(
        "the {} of run {} is not known: {}.\nChoose another with --metric, such as {}.", Title(),
        ShellWord(record.id), Printable(why),
        record.Measure(kInMpi.key) > 0 ? "mpi or time" : "time");
  }
  std::vector<std::string> regions;
  for (const Timed& timed : record.timings) {
    if (timed.kind != Timed::kRun && regions.size() < kMaxNamed)
      regions.push_back(ShellWord(timed.kind == Timed::kStep ? timed.kind : Shortened(timed.name)));
  }
  std::string remedy = "Choose another with --metric.";
  if (record.state == Record::kRunning || record.state == Record::kUnreadable) {
    remedy = fmt::format("It is {}.", record.state);
  } else if (!region.empty()) {
    remedy = regions.empty() ? "It has no steps and no NVTX ranges."
                             : fmt::format("Its longest regions are {}.", fmt::join(regions, ", "));
  }
  return fmt::format("run {} has no {}.\n{}", ShellWord(record.id), Printable(Title()), remedy);
}

std::optional<Estimate> EstimateOf(const Group& group, std::string_view key) {
  std::vector<double> values;
  for (const Record& record : group) {
    const std::optional<double> value = record.Measure(key);
    if (!value) return std::nullopt;
    values.push_back(*value);
  }
  return Estimate::Of(values);
}

std::string WhyUnknown(const Group& group, std::string_view key) {
  for (const Record& record : group) {
    if (std::string why = record.WhyUnknown(key); !why.empty())
      return fmt::format("run {}: {}", ShellWord(record.id), why);
  }
  return "";
}

std::string WhyUnknown(const Group& before, const Group& after, std::string_view key) {
  const std::string why = WhyUnknown(before, key);
  return why.empty() ? WhyUnknown(after, key) : why;
}

std::vector<SitePair> PairSites(const Group& before, const Group& after) {
  // Earlier releases stored even the calls' times of the kept part alone.
  const auto lacks_all = [](const Record& record) {
    return record.unknown.contains(Record::kCodeSites) && !record.Measure(kInMpi.key);
  };
  if (std::ranges::any_of(before, lacks_all) || std::ranges::any_of(after, lacks_all)) return {};
  const SiteDetail detail{WhyUnknown(before, after, "waiting").empty(),
                          WhyUnknown(before, after, Record::kCodeSites).empty()};
  SitesByStem old_sites = MeanSites(before, detail);
  SitesByStem new_sites = MeanSites(after, detail);
  for (const auto& [key, sites] : new_sites) old_sites[key];
  std::vector<SitePair> pairs;
  for (const auto& [key, sites] : old_sites) PairStem(sites, new_sites[key], pairs);
  return PoolSections(pairs);
}

}  // namespace libprof
