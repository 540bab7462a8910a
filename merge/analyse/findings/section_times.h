#pragma once

#include "merge/analyse/findings/evidence.h"

namespace libprof {

inline bool Has(const std::vector<uint32_t>& sorted, uint32_t any) {
  return std::ranges::binary_search(sorted, any);
}

// Of one rank, in some sections.
struct RankTime {
  int64_t own_ns = 0;
  int64_t work_ns = 0;  // The part of that outside MPI.
  int64_t caused_ns = 0;
  double variance = 0;  // Of own_ns, going by how its passes vary.
};

// The profile by sections, which is how ranks are compared. Lists of ranks and of sections ascend.
class SectionTimes {
 public:
  using Ranks = std::vector<uint32_t>;
  using Times = std::vector<RankTime>;                                // By rank.
  using Rows = std::map<uint32_t, std::vector<const Profile::Row*>>;  // By section.

  explicit SectionTimes(const Evidence& evidence);

  const Rows& rows() const { return rows_; }
  const Ranks& workers() const { return workers_; }

  // With the waiting that began in them, the most first.
  std::vector<std::pair<int64_t, uint32_t>> ByWaiting() const;
  std::vector<uint32_t> OfWork() const;
  Times TimesIn(const std::vector<uint32_t>& sections) const;
  Ranks OthersThan(const Ranks& ranks) const;
  // The mean of `ranks`, less the median of the others. What the calls cost on different branches
  // has no part in it, unless that is most of the difference.
  int64_t Extra(const Times& times, const Ranks& ranks) const;
  // Of those ranks, the row in which most waiting began or, failing that, the longest.
  const Profile::Row* MainRow(const std::vector<uint32_t>& sections, const Ranks& ranks) const;
  Shares SharesOf(const std::vector<uint32_t>& sections) const;

  // A kLateRank finding of the workers that get more than a third of the worst one's blame.
  // `blamed_ns` gives the waiting that is blamed on a rank, and the finding's time is their sum.
  template <typename BlamedNs>
  Finding MostBlamed(BlamedNs blamed_ns) const {
    int64_t most_ns = 0;
    for (const uint32_t rank : workers_) most_ns = std::max(most_ns, blamed_ns(rank));
    Finding finding{.kind = Finding::Kind::kLateRank};
    for (const uint32_t rank : workers_) {
      if (blamed_ns(rank) <= most_ns / 3) continue;
      finding.ranks.push_back(rank);
      AddTime(finding.time_ns, blamed_ns(rank));
    }
    return finding;
  }

 private:
  const Evidence& evidence_;
  const Profile& profile_;
  const Analysis& analysis_;
  Rows rows_;
  double scale_ = 1;  // Of the waiting that rows have caused.
  Ranks workers_;
};

}  // namespace libprof
