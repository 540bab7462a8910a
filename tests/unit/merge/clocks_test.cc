#include "merge/align/clocks.h"

#include <gtest/gtest.h>

namespace libprof {
namespace {

RankTrace Rank(const std::string& domain, ClockPoint start, uint64_t unix_ns, ClockPoint last) {
  return {.process = {.clock_domain = domain, .start = start, .start_unix_ns = unix_ns},
          .last_clock = last};
}

TEST(AlignClocks, RanksOnOneClockShareTheScaleOfTheLongest) {
  // The first has measured 2.1 ns a tick over a moment, and its time of day was stepped.
  libprof::Run run{.ranks = {Rank("a", {1100, 0}, 9'000'000, {1110, 21}),
                             Rank("a", {1000, 500}, 5000, {101'000, 200'500})}};
  AlignClocks(run);
  EXPECT_EQ(run.ranks[1].scale.Time(1000), 0);
  EXPECT_EQ(run.ranks[0].scale.Time(6000), 10'000);
  EXPECT_EQ(run.ranks[1].scale.Time(6000), 10'000);
  EXPECT_TRUE(run.warnings.empty());
}

TEST(AlignClocks, EachHostHasItsOwnRateAndIsPlacedByTheTimeOfDay) {
  libprof::Run run{.ranks = {Rank("a", {1000, 0}, 5300, {2000, 2000}),
                             Rank("b", {70, 900}, 5000, {1070, 4900})}};
  AlignClocks(run);
  EXPECT_EQ(run.ranks[0].scale.Time(1100), 500);
  EXPECT_EQ(run.ranks[1].scale.Time(170), 400);
}

}  // namespace
}  // namespace libprof
