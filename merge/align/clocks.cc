#include "merge/align/clocks.h"

#include <map>

namespace libprof {
namespace {

uint64_t Baseline(const RankTrace& rank) {
  const ClockPoint& start = rank.process.start;
  return rank.last_clock.monotonic_ns > start.monotonic_ns ? rank.last_clock.ticks - start.ticks
                                                           : 0;
}

}  // namespace

void AlignClocks(Run& run) {
  // The rank that ran longest has measured its clock's rate best.
  std::map<std::string, const RankTrace*> references;
  for (const RankTrace& rank : run.ranks) {
    const RankTrace*& reference = references[rank.process.clock_domain];
    if (reference == nullptr || Baseline(rank) > Baseline(*reference)) reference = &rank;
  }

  const uint64_t epoch_unix_ns = run.ranks.front().process.start_unix_ns;
  int64_t first_ns = std::numeric_limits<int64_t>::max();
  for (RankTrace& rank : run.ranks) {
    const RankTrace& reference = *references[rank.process.clock_domain];
    const ClockPoint& start = reference.process.start;
    rank.scale.origin_ticks = start.ticks;
    rank.scale.origin_ns =
        TickScale{.origin_ticks = epoch_unix_ns}.Time(reference.process.start_unix_ns);
    if (Baseline(reference) != 0) {
      rank.scale.ns_per_tick =
          static_cast<double>(reference.last_clock.monotonic_ns - start.monotonic_ns) /
          static_cast<double>(Baseline(reference));
    }
    first_ns = std::min(first_ns, rank.scale.Time(rank.process.start.ticks));
  }
  for (RankTrace& rank : run.ranks) rank.scale.origin_ns -= first_ns;

  if (references.size() > 1) {
    run.warnings.emplace_back(
        "the ranks ran on several clocks, which are aligned by the hosts' time of day. Times "
        "between hosts are only as good as those agree.");
  }
}

}  // namespace libprof
