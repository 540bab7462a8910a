#include <gtest/gtest.h>

#include "merge/align/clocks.h"
#include "merge/analyse/iteration_times.h"
#include "merge/history/comparison.h"
#include "merge/history/make_record.h"
#include "merge/history/scaling.h"
#include "tests/unit/merge/staged_run.h"

namespace libprof {
namespace {

Record RecordOf(StagedRun& staged) {
  Run run = staged.Finish();
  for (RankTrace& rank : run.ranks) {
    rank.finished = true;
    rank.process.mpi_abi = "mpich";
  }
  AlignClocks(run);
  Session session(std::move(run));
  return MakeRecord(session);
}

// Each rank computes for its time, and then all meet in a call that lasts `meet_ms` after the last.
Record RecordOfStaged(const std::vector<double>& compute_ms, double meet_ms, uint32_t line = 1) {
  StagedRun staged(compute_ms.size());
  const double end_ns = 1e6 * (std::ranges::max(compute_ms) + meet_ms);
  for (uint32_t rank = 0; rank < compute_ms.size(); ++rank) {
    staged.set_line(line);
    staged.Call(rank, "MPI_Init", {.action = Action::kStartup}, 0, 0);
    staged.Collective(rank, "MPI_Allreduce", 8, 8, 1e6 * compute_ms[rank], end_ns);
    staged.Call(rank, "MPI_Finalize", {.action = Action::kStartup}, end_ns, end_ns);
  }
  return RecordOf(staged);
}

TEST(Scaling, KnownSpeedUpsGiveExactEfficienciesAndLosses) {
  std::vector<std::string> warnings;
  const std::vector<Curve> curves =
      FindCurves({},
                 {RecordOfStaged({400}, 0), RecordOfStaged({200, 200}, 0),
                  RecordOfStaged({100, 100, 120, 160}, 40)},
                 warnings);
  ASSERT_EQ(curves.size(), 1);
  const std::vector<Curve::Point>& points = curves[0].points;
  ASSERT_EQ(points.size(), 3);
  EXPECT_NEAR(points[1].Efficiency(), 1, 1e-9);
  EXPECT_NEAR(points[2].Efficiency(), 0.5, 1e-9);
  EXPECT_NEAR(points[2].Speedup(), 2, 1e-9);
  const Curve::Losses lost = points[2].lost.value_or(Curve::Losses{});
  EXPECT_NEAR(lost.imbalance, 0.2, 1e-9);
  EXPECT_NEAR(lost.communication, 0.2, 1e-9);
  EXPECT_NEAR(lost.transfer.value_or(0), 0.2, 1e-3);
  EXPECT_NEAR(lost.computation, 0.1, 1e-9);
  EXPECT_TRUE(warnings.empty());
}

TEST(Comparison, PairsSitesWhoseLinesHaveMoved) {
  std::vector<ComparedGroup> both{{"old", {RecordOfStaged({100, 100}, 10)}},
                                  {"new", {RecordOfStaged({100, 140}, 10, 7)}}};
  Compare({}, both);
  const ComparedGroup& slower = both[1];
  EXPECT_TRUE(slower.change.IsRegression(0.36));
  EXPECT_FALSE(slower.change.IsRegression(0.37));
  const SitePair& site = slower.sites.at(slower.main_site.value_or(99));
  EXPECT_EQ(site.after.text, "the code before MPI_Allreduce at app.py:7 in main");
  EXPECT_NEAR(site.before.critical_s, 0.1, 1e-9);
  EXPECT_NEAR(site.after.critical_s, 0.14, 1e-9);
}

TEST(Record, CountsIdlingInFinalizeOnce) {
  StagedRun staged(2);
  for (uint32_t rank = 0; rank < 2; ++rank) {
    staged.Call(rank, "MPI_Init", {.action = Action::kStartup}, 0, 0);
    staged.Collective(rank, "MPI_Allreduce", 8, 8, 10e6, 20e6);
    staged.Call(rank, "MPI_Finalize", {.action = Action::kStartup}, rank == 0 ? 40e6 : 100e6,
                100e6);
  }
  const Record record = RecordOf(staged);
  EXPECT_NEAR(record.Measure("compute").value_or(0), 0.06, 1e-9);
  EXPECT_NEAR(record.Measure("waiting").value_or(0), 0.03, 1e-9);
  EXPECT_NEAR(record.Measure("transfer").value_or(0), 0.01, 1e-9);
  EXPECT_NEAR(record.Measure("mpi").value_or(0), 0.01, 1e-9);
}

TEST(Comparison, PoolsASectionThatOnlyOneSideKnowsOf) {
  const auto run = [](double send_s, double receive_s, const std::string& section) {
    return Group{{.sites = {{"compute", "before a send", "send", 1, send_s, send_s, section},
                            {"compute", "before a receive", "receive", 2, receive_s, 0, section}}}};
  };
  const std::vector<SitePair> pairs = PairSites(run(1, 0, ""), run(0.5, 0.5, "both"));
  ASSERT_EQ(pairs.size(), 1);
  EXPECT_EQ(std::pair(pairs[0].before.time_s, pairs[0].after.time_s), std::pair(1.0, 1.0));
}

TEST(Record, OfAnEarlierReleaseLosesTheWaitingOfAKeptPart) {
  Record record{.measures = {{"compute", 1}, {"waiting", 0}, {"transfer", 2}},
                .notes = {"its trace holds only a part of its events. Steps, regions and waiting"}};
  UpdateEarlierRecord(record);
  EXPECT_EQ(record.measures, (decltype(record.measures){{"compute", 1}}));
  EXPECT_NE(record.WhyUnknown("transfer"), "");
}

TEST(MetricChange, HasWelchsIntervalForNoise) {
  const auto between = [](const std::vector<double>& before, const std::vector<double>& after) {
    return MetricChange::Between(Estimate::Of(before), Estimate::Of(after));
  };
  EXPECT_NEAR(between({98, 100, 102}, {101, 103, 105}).noise, 2.776 * std::sqrt(8.0 / 3), 1e-9);
  EXPECT_FALSE(between({90, 100, 110}, {97, 107, 117}).IsRegression(0.05));
  EXPECT_TRUE(between({99, 100, 101}, {119, 120, 200}).IsRegression(0.05));
  EXPECT_TRUE(between({286}, {415, 436}).IsRegression(0.05));
  EXPECT_TRUE(between({100}, {101}).IsWithinNoise());
  EXPECT_FALSE(between({99, 100, 101}, {110}).IsWithinNoise());
}

TEST(IterationTimes, KeepTheFirstApartAlsoWhenItWasNoIteration) {
  IterationTimes iterations;
  for (const int64_t ns : {900, 50, 10, 30}) iterations.Add(ns);
  EXPECT_EQ(std::tuple(iterations.count(), iterations.first_ns(), iterations.Later().Mean()),
            std::tuple(4, 900, 30));
  iterations.DropFirst();
  EXPECT_EQ(std::tuple(iterations.count(), iterations.first_ns(), iterations.Later().Mean(),
                       iterations.total_ns()),
            std::tuple(3, 50, 20, 90));
}

TEST(Tags, ComeBackFromTheirText) {
  const Tags tags{{"a", "b,c\\"}, {"empty", ""}, {"sum", "=1+1"}};
  EXPECT_EQ(ParseTags(JoinTags(tags)), tags);
  EXPECT_EQ(ParseTags("=b"), std::nullopt);
}

}  // namespace
}  // namespace libprof
