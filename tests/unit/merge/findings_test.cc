// Findings and their gains, on constructed traces.

#include <gmock/gmock.h>
#include <rapidcheck.h>

#include "tests/unit/merge/staged_program.h"

namespace libprof {
namespace {

using testing::DoubleNear;
using testing::Each;
using testing::ElementsAre;
using testing::HasSubstr;
using testing::IsEmpty;

using Work = std::function<double(int, uint32_t)>;

// In each of 40 steps all compute for as long as `work` says, and then meet.
const Analysis& PlaySteps(Program& program, uint32_t ranks, const Work& work) {
  double now = 0;
  for (int step = 0; step < 40; ++step) {
    std::vector<double> times;
    for (uint32_t rank = 0; rank < ranks; ++rank) times.push_back(now + work(step, rank));
    now = std::ranges::max(times);
    for (uint32_t rank = 0; rank < ranks; ++rank) {
      program.At(5).Call(rank, "MPI_Allreduce", Together(8, 8), times[rank], now);
    }
  }
  return program.End(now);
}

std::vector<std::string> FindingsOfSteps(uint32_t ranks, const Work& work) {
  Program program(ranks);
  PlaySteps(program, ranks, work);
  return program.Findings();
}

TEST(Findings, NameOneSlowRankOfMany) {
  EXPECT_THAT(
      FindingsOfSteps(64, [](int, uint32_t rank) { return rank == 7 ? 15 : 10; }),
      ElementsAre(
          "33% of the run is waiting. Nearly all of it begins on rank 7, in the "
          "code between one MPI_Allreduce at app.py:5 in main and the next. That rank takes 200 ms "
          "longer than the other ranks. Balancing this would shorten the run by 33% (197 ms)."));
}

TEST(Findings, GiveImbalanceAsAShareOfTheTimeUntilTheLastRankEnds) {
  Program program(4);
  // Three ranks idle for 80 ms each, of the 400 ms that the four are held.
  EXPECT_DOUBLE_EQ(program.EndEach({20, 100, 20, 20}).efficiency.LoadBalance(), 0.4);
  EXPECT_THAT(
      program.Findings(),
      ElementsAre(HasSubstr(
          "60% of the run is ranks that have finished and wait in MPI_Finalize for rank 1")));
}

TEST(Findings, NameRanksThatAreLateInTurn) {
  const auto work = [](int step, uint32_t rank) { return rank == 2U + step % 4 ? 20 : 10; };
  EXPECT_THAT(FindingsOfSteps(16, work), ElementsAre(HasSubstr("begins on ranks 2-5 in turn")));
}

TEST(Findings, AccuseNoRankOfNoise) {
  std::mt19937 random(1);
  const auto noisy = [&](uint32_t ranks, double spread) {
    return FindingsOfSteps(ranks, [&](int, uint32_t) {
      return 10 + std::uniform_real_distribution<double>(0, spread)(random);
    });
  };
  for (const uint32_t ranks : {2, 4, 8, 16, 64, 256}) {
    for (int run = 0; run < 10; ++run) {
      EXPECT_THAT(noisy(ranks, 0.5), IsEmpty());
      EXPECT_THAT(noisy(ranks, 20), Each(HasSubstr("has no one rank behind it"))) << ranks;
    }
  }
}

TEST(Findings, CompareRanksThatReachDifferentLinesByTheirWork) {
  Program program(2);
  for (int step = 0; step < 40; ++step) {
    const double end = 10 * (step + 1);
    program.At(10).Call(0, "MPI_Send", To(1), end, end);
    program.At(11).Call(0, "MPI_Recv", From(1), end, end);
    program.At(20).Call(1, "MPI_Recv", From(0), end - 2, end);
    program.At(21).Call(1, "MPI_Send", To(0), end, end);
  }
  const std::vector<Finding> findings = program.End(400).findings;
  ASSERT_EQ(findings.size(), 1);
  EXPECT_THAT(findings[0].ranks, ElementsAre(0));
  EXPECT_EQ(findings[0].delay_ns, 80 * kMs);
  EXPECT_THAT(static_cast<double>(findings[0].gain_ns.value_or(0)) / kMs, DoubleNear(40, 1));
}

TEST(Gains, GiveWorkToEveryBranchThatWaitsAfterIt) {
  Program program(2);
  // They work for 11 and 9 ms, and both for 1 ms more. Rank 1 then waits in the barrier, but in
  // every fifth step it waits between the two, for a message.
  for (int step = 0; step < 40; ++step) {
    const double end = 12 * (step + 1);
    program.At(9).Wait(0, "MPI_Wait", {}, end - 1, end - 1);
    if (step % 5 == 4) {
      program.At(10).Call(0, "MPI_Send", To(1), end - 1, end - 1);
      program.At(11).Call(1, "MPI_Recv", From(0), end - 3, end - 1);
    }
    for (const uint32_t rank : {0, 1}) {
      const double ready = rank == 1 && step % 5 != 4 ? end - 2 : end;
      program.At(20).Wait(rank, "MPI_Wait", {}, ready - 1, ready - 1);
      program.At(30).Call(rank, "MPI_Barrier", Together(0, 0), ready, end);
    }
  }
  program.End(480);
  EXPECT_THAT(program.PredictedMs({.balance = ""}), DoubleNear(40 * 11, 4));
}

TEST(Gains, MoveOnlyTheWorkThatIsWaitedFor) {
  Program program(2);
  // Before the message they work for 10 and 2 ms, and after it both for 5 ms.
  for (int step = 0; step < 40; ++step) {
    const double sent = 15 * step + 10;
    program.At(10).Call(0, "MPI_Send", To(1), sent, sent);
    program.At(20).Call(1, "MPI_Recv", From(0), sent - 8, sent);
    for (const uint32_t rank : {0, 1})
      program.At(30).Call(rank, "MPI_Barrier", Together(0, 0), sent + 5, sent + 5);
  }
  program.End(600);
  EXPECT_THAT(program.PredictedMs({.balance = ""}), DoubleNear(40 * 11, 5));
}

// Four ranks pass on two blocks, and each takes 10 ms for a block.
const Analysis& PlayPipeline(Program& program) {
  for (uint32_t rank = 0; rank < 4; ++rank) {
    for (uint32_t block = 0; block < 2; ++block) {
      const double begin = 10 * (rank + block);
      if (rank != 0)
        program.At(10).Call(rank, "MPI_Recv", From(rank - 1), block == 0 ? 0 : begin, begin);
      if (rank != 3) program.At(12).Call(rank, "MPI_Send", To(rank + 1), begin + 10, begin + 10);
    }
  }
  return program.EndEach({20, 30, 40, 50});
}

TEST(Findings, CallNoStageOfAnEvenPipelineLate) {
  Program program(4);
  const Analysis& analysis = PlayPipeline(program);
  ASSERT_EQ(analysis.findings.size(), 1);
  EXPECT_EQ(analysis.findings[0].kind, Finding::Kind::kPipeline);
  EXPECT_THAT(static_cast<double>(analysis.findings[0].gain_ns.value_or(0)) / kMs,
              DoubleNear(30, 0.01));
  EXPECT_DOUBLE_EQ(analysis.efficiency.Serialisation(), 0.4);
  EXPECT_DOUBLE_EQ(analysis.efficiency.Transfer(), 1);
}

TEST(Gains, OfLatencyFollowTheLongestChainOfMessages) {
  Program program(4);
  PlayPipeline(program);
  EXPECT_THAT(program.PredictedMs({.latency_ns = kMs}), DoubleNear(53, 0.01));
}

TEST(Gains, EndWhereAnotherRankBecomesTheLast) {
  Program program(4);
  PlaySteps(program, 4, [](int, uint32_t rank) { return std::array{10, 10, 14, 22}.at(rank); });
  EXPECT_THAT(program.PredictedMs({.like_the_others = {3}}), DoubleNear(40 * 14, 0.01));
  EXPECT_THAT(program.PredictedMs({.like_the_others = {2}}), DoubleNear(40 * 22, 0.01));
  EXPECT_THAT(program.PredictedMs({.balance = ""}), DoubleNear(40 * 14, 0.01));
}

TEST(Gains, OfAnIdealNetworkKeepTheWaiting) {
  Program program(2);
  program.Call(0, "MPI_Barrier", Together(0, 0), 80, 100);
  program.Call(1, "MPI_Barrier", Together(0, 0), 40, 100);
  const Efficiency efficiency = program.End(100).efficiency;
  EXPECT_DOUBLE_EQ(efficiency.Serialisation(), 1);
  EXPECT_DOUBLE_EQ(efficiency.Transfer(), 0.8);
  EXPECT_THAT(program.PredictedMs({.ideal_network = true}), DoubleNear(80, 0.01));
}

void CheckParts(const Analysis& analysis) {
  RC_ASSERT(analysis.wait_ns <= analysis.traced_ns);
  int64_t told_ns = 0;
  for (const Finding& finding : analysis.findings) {
    using enum Finding::Kind;
    if (finding.kind != kWarmUp && finding.kind != kSlowSteps) told_ns += finding.time_ns;
    RC_ASSERT(finding.time_ns <= analysis.whole_ns);
    RC_ASSERT(finding.location_ns <= finding.time_ns);
    RC_ASSERT(finding.gain_ns.value_or(0) >= 0);
    RC_ASSERT(finding.gain_ns.value_or(0) <= analysis.whole_run_ns);
  }
  RC_ASSERT(told_ns <= analysis.whole_ns);
  RC_ASSERT(std::ranges::is_sorted(analysis.findings, std::greater(), &Finding::gain_ns));
  for (const LocationTime& part : analysis.critical_path.parts)
    RC_ASSERT(part.time_ns <= analysis.critical_path.time_ns);
  if (!analysis.efficiency.ideal_ns) return;
  RC_ASSERT(analysis.efficiency.Serialisation() <= 1);
  RC_ASSERT(analysis.efficiency.Transfer() <= 1);
}

TEST(Findings, HaveNoPartAboveItsWholeAndNoGainAboveTheRun) {
  EXPECT_TRUE(rc::check([](uint32_t seed) {
    RandomProgram random(*rc::gen::inRange<uint32_t>(2, 9), seed);
    CheckParts(random.Play(*rc::gen::inRange(1, 300)));
    Selection part;
    const int begin_ms = *rc::gen::inRange(0, static_cast<int>(random.End()));
    part.SetWindow(std::to_string(begin_ms / 1e3) + ":");
    if (*rc::gen::arbitrary<bool>()) part.SetRanks("1");
    CheckParts(random.program().Narrowed(part));
  }));
}

TEST(Gains, OfAChangeThatOnlySavesOrOnlyCostsGoThatWay) {
  EXPECT_TRUE(rc::check([](uint32_t seed) {
    constexpr double kRoundingMs = 0.001;
    RandomProgram random(*rc::gen::inRange<uint32_t>(2, 9), seed);
    const int operations = *rc::gen::inRange(1, 100);
    const double longest_ms =
        static_cast<double>(random.Play(operations).efficiency.compute.max_ns) / kMs;
    const double ideal_ms = random.program().PredictedMs({.ideal_network = true});
    RC_ASSERT(ideal_ms <= random.End() + kRoundingMs);
    RC_ASSERT(ideal_ms >= longest_ms - kRoundingMs);
    // An operation has at most three messages in a row.
    const double later_ms = random.program().PredictedMs({.latency_ns = kMs});
    RC_ASSERT(later_ms >= random.End() - kRoundingMs);
    RC_ASSERT(later_ms <= random.End() + 3 * operations + kRoundingMs);
  }));
}

}  // namespace
}  // namespace libprof
