#include "merge/align/clocks.h"

#include <gmock/gmock.h>
#include <rapidcheck.h>

#include <cmath>
#include <random>

#include "merge/align/links.h"
#include "merge/api/session.h"
#include "merge/report/diagnostics.h"
#include "tests/unit/merge/staged_run.h"

namespace libprof {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;
using testing::IsEmpty;
using Host = StagedRun::Host;

constexpr double kUs = 1e3;
constexpr double kMilli = 1e6;
constexpr double kS = 1e9;

Host Drifting(double offset_ns, double drift, double ticks_per_ns = 0.25) {
  return {[=](double ns) { return offset_ns + drift * ns; }, ticks_per_ns};
}

// A staged run after alignment.
struct Aligned {
  explicit Aligned(StagedRun& staged) : stage(staged), run(staged.Finish()) { AlignClocks(run); }

  // How much later than rank 0 a rank places a true time.
  double Error(uint32_t rank, double ns) const {
    return static_cast<double>(run.ranks[rank].scale.Time(stage.Ticks(rank, ns)) -
                               run.ranks[0].scale.Time(stage.Ticks(0, ns)));
  }

  Summary::Messages Messages() const {
    return Session(UnpackRun(PackRun(run))).Analyse({}).summary.messages;
  }

  const StagedRun& stage;
  Run run;
};

// Rank 0 and rank 1 each send once in every period.
void PingPong(StagedRun& stage, int rounds, double period_ns, double latency_ns) {
  for (int round = 0; round < rounds; ++round) {
    const double at = round * period_ns;
    stage.Message(0, at, 1, at + latency_ns);
    stage.Message(1, at + period_ns / 2, 0, at + period_ns / 2 + latency_ns);
  }
}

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
  EXPECT_TRUE(WarningsOf(run).empty());
  EXPECT_EQ(run.clocks.passes, 0);
  EXPECT_EQ(run.clocks.uncertainty_ns, 0);
}

TEST(AlignClocks, EachHostHasItsOwnRateAndIsPlacedByTheTimeOfDay) {
  libprof::Run run{.ranks = {Rank("a", {1000, 0}, 5300, {2000, 2000}),
                             Rank("b", {70, 900}, 5000, {1070, 4900})}};
  AlignClocks(run);
  EXPECT_EQ(run.ranks[0].scale.Time(1100), 500);
  EXPECT_EQ(run.ranks[1].scale.Time(170), 400);
  EXPECT_EQ(run.clocks.uncertainty_ns, std::nullopt);
  EXPECT_THAT(WarningsOf(run), ElementsAre(HasSubstr("only roughly aligned")));
}

TEST(AlignClocks, ACounterThatChangesItsRateDoesNotBendTime) {
  // A second at 1 ns a tick, and then one at 4.
  libprof::Run run{.ranks = {Rank("a", {0, 0}, 0, {1'250'000'000, 2'000'000'000})}};
  run.ranks[0].clock_points = {{500'000'000, 500'000'300}, {1'000'000'000, 1'000'000'000}};
  AlignClocks(run);
  EXPECT_EQ(run.ranks[0].scale.Time(500'000'000), 500'000'000);
  EXPECT_EQ(run.ranks[0].scale.Time(1'125'000'000), 1'500'000'000);
}

TEST(AlignClocks, FindsOffsetAndDriftFromMessages) {
  StagedRun stage({{}, Drifting(5 * kS, 200e-6, 0.4)});
  PingPong(stage, 1000, 10 * kMilli, 3 * kUs);
  const Aligned aligned(stage);
  for (const double ns : {0.0, 5 * kS, 10 * kS}) EXPECT_NEAR(aligned.Error(1, ns), 0, 30);
  const ClockQuality& quality = aligned.run.clocks;
  EXPECT_NEAR(static_cast<double>(quality.clocks[1].offset_ns), 5 * kS, 30);
  EXPECT_NEAR(quality.clocks[1].drift, 200e-6, 1e-8);
  EXPECT_NEAR(static_cast<double>(quality.uncertainty_ns.value_or(0)), 3 * kUs, 30);
  EXPECT_EQ(quality.repair_ns, 0);
  EXPECT_EQ(quality.passes, 2);
  EXPECT_THAT(WarningsOf(aligned.run), IsEmpty());
}

TEST(AlignClocks, ARingThatRunsOneWayIsEnough) {
  constexpr uint32_t kHosts = 12;
  std::vector<Host> hosts;
  for (uint32_t host = 0; host < kHosts; ++host) {
    hosts.push_back(Drifting(host * kS, (host % 5) * 40e-6));
    hosts.back().startup_ns = (host % 3) * 5 * kMilli;
  }
  StagedRun stage(hosts);
  for (uint32_t segment = 0; segment < 200 * kHosts; ++segment) {
    stage.Message(segment % kHosts, segment * kMilli, (segment + 1) % kHosts,
                  segment * kMilli + 5 * kUs);
  }
  const Aligned aligned(stage);
  EXPECT_EQ(aligned.Messages().backwards, 0);
  for (uint32_t rank = 0; rank < kHosts; ++rank) EXPECT_NEAR(aligned.Error(rank, kS), 0, 60 * kUs);
  EXPECT_THAT(WarningsOf(aligned.run), IsEmpty());
}

TEST(AlignClocks, AHostThatIsAlwaysLateIsPlacedByTheExitsOfCollectives) {
  StagedRun stage({{}, Drifting(-30 * kMilli, 500e-6)});
  for (int round = 0; round < 200; ++round) {
    const double at = round * 50 * kMilli;
    stage.Collective(0, "MPI_Allreduce", 8, 8, at, at + 40 * kMilli + 5 * kUs);
    stage.Collective(1, "MPI_Allreduce", 8, 8, at + 40 * kMilli, at + 40 * kMilli + 5 * kUs);
  }
  const Aligned aligned(stage);
  for (const double ns : {0.0, 10 * kS}) EXPECT_NEAR(aligned.Error(1, ns), 0, 10 * kUs);
  // That is a guess, and only this is certain.
  EXPECT_NEAR(static_cast<double>(aligned.run.clocks.uncertainty_ns.value_or(0)), 40 * kMilli,
              kMilli);
}

TEST(AlignClocks, LooseCollectivesDoNotCrowdOutTheMessagesOfManyHosts) {
  constexpr uint32_t kHosts = 48;
  std::vector<Host> hosts;
  for (uint32_t host = 0; host < kHosts; ++host)
    hosts.push_back(Drifting((host % 7) * kMilli, (host % 5) * 40e-6));
  StagedRun stage(hosts);
  std::mt19937 random(1);
  std::uniform_real_distribution<double> up_to_a_milli(0, kMilli);
  for (int round = 0; round < 300; ++round) {
    double at = round * 10 * kMilli;
    for (uint32_t host = 0; host < kHosts; ++host, at += 10 * kUs) {
      stage.Message(host, at, (host + 1) % kHosts, at + 2 * kUs);
      stage.Message((host + 1) % kHosts, at + 5 * kUs, host, at + 7 * kUs);
    }
    // Each time another host is the last to enter, and another the first to leave.
    for (uint32_t host = 0; host < kHosts; ++host) {
      const double entry = at + up_to_a_milli(random);
      stage.Collective(host, "MPI_Allreduce", 8, 8, entry, at + 2 * kMilli + up_to_a_milli(random));
    }
  }
  const Aligned aligned(stage);
  for (uint32_t rank = 0; rank < kHosts; ++rank) EXPECT_NEAR(aligned.Error(rank, kS), 0, kUs);
  EXPECT_EQ(aligned.run.clocks.repair_ns, 0);
  // Halfway round the ring.
  EXPECT_NEAR(static_cast<double>(aligned.run.clocks.uncertainty_ns.value_or(0)), kHosts * kUs,
              kUs);
}

TEST(AlignClocks, CollectivesThatNeedNotWaitGiveNoBound) {
  StagedRun stage({{}, {}});
  double at = 0;
  // Rank 0 has left each before rank 1 enters it.
  const auto add = [&](const char* function, uint64_t first_gets, uint64_t second_gives) {
    stage.Collective(0, function, 8, first_gets, at, at + kUs);
    stage.Collective(1, function, second_gives, 8, at + 10 * kMilli, at + 11 * kMilli);
    at += 20 * kMilli;
  };
  add("MPI_Scan", 8, 8);
  add("MPI_Alltoallv", 8, 8);
  add("MPI_Allgatherv", 8, 0);
  add("MPI_Bcast", 0, 0);
  add("MPI_Reduce", 0, 8);
  const Aligned aligned(stage);
  EXPECT_NEAR(aligned.Error(1, at), 0, 10);
  EXPECT_EQ(aligned.run.clocks.uncertainty_ns, std::nullopt);
}

TEST(AlignClocks, FewMessagesDoNotStretchTheRun) {
  StagedRun stage({{}, Drifting(2 * kMilli, 0), {}});
  PingPong(stage, 1, kMilli, 5 * kUs);
  stage.Message(0, 100 * kS, 2, 100 * kS + kUs);
  const Aligned aligned(stage);
  EXPECT_NEAR(aligned.Error(1, 100 * kS), 0, 5 * kUs);
}

TEST(AlignClocks, AWanderingClockIsRepaired) {
  StagedRun stage({{}, {[](double ns) { return 300 * kUs * std::sin(ns / kS); }}});
  PingPong(stage, 20'000, kMilli, 2 * kUs);
  const Aligned aligned(stage);
  EXPECT_EQ(aligned.Messages().matched, 40'000);
  EXPECT_EQ(aligned.Messages().backwards, 0);
  EXPECT_GT(aligned.run.clocks.repair_ns, 250 * kUs);
  EXPECT_THAT(WarningsOf(aligned.run), IsEmpty());
  const TickScale& scale = aligned.run.ranks[1].scale;
  for (int second = 0; second < 19; ++second) {
    const int64_t begin = scale.Time(stage.Ticks(1, second * kS));
    const int64_t end = scale.Time(stage.Ticks(1, (second + 1) * kS));
    EXPECT_NEAR(static_cast<double>(end - begin), kS, kMilli);
    EXPECT_NEAR(aligned.Error(1, second * kS), 0, 3 * kUs);
  }
}

TEST(AlignClocks, RanksOfOneClockShareItsRepairsWhenPacked) {
  StagedRun stage({{}, {[](double ns) { return 300 * kUs * std::sin(ns / kS); }}});
  PingPong(stage, 20'000, kMilli, 2 * kUs);
  const Aligned aligned(stage);
  const TickScale& scale = aligned.run.ranks[1].scale;
  const size_t one_bytes = Pack(scale).size();
  ASSERT_GT(one_bytes, 10'000);

  const std::string bytes = Pack(std::vector(64, scale));
  EXPECT_LT(bytes.size(), 2 * one_bytes);
  const auto copies = Unpack<std::vector<TickScale>>(bytes);
  EXPECT_EQ(Pack(copies).size(), bytes.size());
  const uint64_t ticks = stage.Ticks(1, 7.5 * kS);
  EXPECT_EQ(copies.back().Time(ticks), scale.Time(ticks));
}

TEST(AlignClocks, ContradictionsAreNamed) {
  // Each receives before it sends what the other is waiting for.
  StagedRun stage({{}, {}});
  stage.Collective(0, "MPI_Bcast", 0, 8, kMilli, 2 * kMilli);
  stage.Message(0, 3 * kMilli, 1, 4 * kMilli);
  stage.Collective(1, "MPI_Bcast", 8, 0, 5 * kMilli, 6 * kMilli);
  EXPECT_THAT(WarningsOf(Aligned(stage).run), ElementsAre(HasSubstr("could not be fully aligned")));
}

TEST(AlignClocks, NoMessageRunsBackwardsWhateverTheClocks) {
  EXPECT_TRUE(rc::check([](uint64_t seed, bool wanders) {
    std::mt19937_64 random(seed);
    const auto between = [&](double low, double high) {
      return std::uniform_real_distribution(low, high)(random);
    };
    std::vector<Host> hosts(2 + random() % 20);
    for (Host& host : hosts) {
      const double offset = between(-100 * kS, 100 * kS);
      const double drift = between(-300e-6, 300e-6);
      const double swing = wanders ? between(0, 200 * kUs) : 0;
      const double period = between(0.1 * kS, kS);
      host = {[=](double ns) { return offset + drift * ns + swing * std::sin(ns / period); },
              between(0.2, 0.5), between(-9 * kS, 9 * kS), between(0, 20 * kMilli)};
    }
    StagedRun stage(hosts);
    const auto size = static_cast<uint32_t>(hosts.size());
    const uint64_t messages = 1 + random() % 3000;
    double now = 20 * kMilli;
    for (uint64_t message = 0; message < messages; ++message) {
      const auto from = static_cast<uint32_t>(random() % size);
      const auto to = static_cast<uint32_t>((from + 1 + random() % (size - 1)) % size);
      const double latency = kUs * std::exp(between(0, 7));
      stage.Message(from, now, to, now + latency);
      now += latency + between(0, kMilli);
    }

    const Aligned aligned(stage);
    RC_ASSERT(aligned.Messages().matched == messages);
    RC_ASSERT(aligned.Messages().backwards == 0U);
    for (uint32_t rank = 0; rank < size; ++rank) {
      const TickScale& scale = aligned.run.ranks[rank].scale;
      for (int step = 0; step < 1000; ++step) {
        const uint64_t ticks = stage.Ticks(rank, between(-now, 2 * now));
        RC_ASSERT(scale.Time(ticks) <= scale.Time(ticks + 1));
      }
      const std::optional<int64_t> claim = aligned.run.clocks.clocks[rank].uncertainty_ns;
      if (claim && !wanders && messages > uint64_t{20} * size) {
        RC_ASSERT(std::abs(aligned.Error(rank, now / 2)) <= static_cast<double>(*claim) + 20);
      }
    }
  }));
}

TEST(Links, DoNotGrowWithTheSquareOfTheHostsOrWithTheRun) {
  constexpr uint32_t kHosts = 200;
  Links links(kHosts);
  for (uint32_t pair = 0; pair < kHosts * kHosts; ++pair) {
    if (pair / kHosts != pair % kHosts) links.Add({{pair / kHosts, 0}, {pair % kHosts, 10}});
  }
  for (int64_t ns = 1; ns < 10'000; ++ns) links.Add({{0, ns}, {1, ns + 10 + ns * ns}});
  links.Finish();
  size_t ends = 0;
  for (uint32_t host = 0; host < kHosts; ++host) ends += links.Of(host).size();
  EXPECT_LE(ends, 30 * kHosts);
  EXPECT_LE(links.Of(0).at(1).out.points().size(), 32);
  EXPECT_EQ(links.Uncertainties().back(), 10);
}

}  // namespace
}  // namespace libprof
