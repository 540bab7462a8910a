#include "merge/analyse/findings/section_times.h"

namespace libprof {

SectionTimes::SectionTimes(const Evidence& evidence)
    : evidence_(evidence), profile_(evidence.profile), analysis_(evidence.analysis) {
  int64_t caused_ns = 0;
  for (const Profile::Row& row : profile_.rows()) {
    AddTime(caused_ns, row.caused_ns);
    if (evidence.IsOfProgram(row)) rows_[profile_.SectionOf(row)].push_back(&row);
  }
  // Where several of a rank's tracks wait at once, the rank loses that time only once.
  scale_ = std::min(Ratio(analysis_.UnwantedWaitNs(), caused_ns), 1.0);
  for (uint32_t rank = 0; rank < analysis_.ranks.size(); ++rank) {
    if (analysis_.IsWorker(rank)) workers_.push_back(rank);
  }
}

std::vector<std::pair<int64_t, uint32_t>> SectionTimes::ByWaiting() const {
  std::vector<std::pair<int64_t, uint32_t>> sections;
  for (const auto& [section, rows] : rows_) {
    int64_t ns = 0;
    for (const Profile::Row* row : rows) AddTime(ns, Scaled(row->caused_ns, scale_));
    if (ns > 0) sections.emplace_back(ns, section);
  }
  std::ranges::sort(sections, std::greater());
  return sections;
}

std::vector<uint32_t> SectionTimes::OfWork() const {
  std::vector<uint32_t> sections;
  for (const auto& [section, rows] : rows_) {
    if (std::ranges::any_of(
            rows, [&](const Profile::Row* row) { return profile_.LocationOf(*row).IsWork(); }))
      sections.push_back(section);
  }
  return sections;
}

SectionTimes::Times SectionTimes::TimesIn(const std::vector<uint32_t>& sections) const {
  Times times(analysis_.ranks.size());
  for (const uint32_t section : sections) {
    for (const Profile::Row* row : rows_.at(section)) {
      RankTime& time = times[row->rank];
      AddTime(time.own_ns, row->own_ns);
      if (profile_.LocationOf(*row).IsWork()) AddTime(time.work_ns, row->own_ns);
      AddTime(time.caused_ns, Scaled(row->caused_ns, scale_));
      time.variance += row->passes.squares;
    }
  }
  return times;
}

SectionTimes::Ranks SectionTimes::OthersThan(const Ranks& ranks) const {
  Ranks others;
  std::ranges::set_difference(workers_, ranks, std::back_inserter(others));
  return others;
}

int64_t SectionTimes::Extra(const Times& times, const Ranks& ranks) const {
  const Ranks others = OthersThan(ranks);
  const auto extra = [&](int64_t RankTime::*measure) {
    Spread own;
    for (const uint32_t rank : ranks) own.Add(times[rank].*measure);
    std::vector<int64_t> others_ns;
    others_ns.reserve(others.size());
    for (const uint32_t rank : others) others_ns.push_back(times[rank].*measure);
    return own.Mean() - Median(others_ns);
  };
  const int64_t own_ns = extra(&RankTime::own_ns);
  const int64_t work_ns = extra(&RankTime::work_ns);
  return std::abs(work_ns - own_ns) < std::abs(work_ns) ? work_ns : own_ns;
}

const Profile::Row* SectionTimes::MainRow(const std::vector<uint32_t>& sections,
                                          const Ranks& ranks) const {
  std::map<uint32_t, std::pair<std::array<int64_t, 2>, const Profile::Row*>> locations;
  for (const uint32_t section : sections) {
    for (const Profile::Row* row : rows_.at(section)) {
      if (!Has(ranks, row->rank)) continue;
      auto& [times_ns, longest] = locations[row->location];
      AddTime(times_ns[0], row->caused_ns);
      AddTime(times_ns[1], row->own_ns);
      if (longest == nullptr || row->passes.max_ns > longest->passes.max_ns) longest = row;
    }
  }
  const auto most =
      std::ranges::max_element(locations, {}, [](const auto& any) { return any.second.first; });
  return most != locations.end() ? most->second.second : nullptr;
}

Shares SectionTimes::SharesOf(const std::vector<uint32_t>& sections) const {
  return Shares::OfRows(profile_, [&](const Profile::Row& row) {
    return evidence_.IsOfProgram(row) && Has(sections, profile_.SectionOf(row));
  });
}

}  // namespace libprof
