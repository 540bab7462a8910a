// Waiting, its causes and the critical path, on constructed traces.

#include <gmock/gmock.h>
#include <rapidcheck.h>

#include "tests/unit/merge/staged_program.h"

namespace libprof {
namespace {

using testing::ElementsAre;
using testing::FieldsAre;
using testing::IsEmpty;
using testing::Pair;
using testing::UnorderedElementsAre;

auto Waited(WaitKind kind, uint32_t rank, uint32_t cause, int64_t ms, uint64_t count = 1) {
  return FieldsAre(kind, rank, cause, count, ms * kMs);
}

TEST(Waits, AReceiveWaitsUntilItsSendBegins) {
  Program program(2);
  program.At(88).Call(0, "MPI_Send", To(1), 70, 75);
  program.At(90).Call(1, "MPI_Recv", From(0), 10, 75);
  EXPECT_THAT(program.End(100).waits, ElementsAre(Waited(WaitKind::kLateSender, 1, 0, 60)));
  EXPECT_THAT(program.Causes(), ElementsAre(Pair("0: before MPI_Send", 60 * kMs)));
  EXPECT_THAT(
      program.Findings(),
      ElementsAre(testing::StartsWith(
          "30% of the run is waiting. Nearly all of it begins on rank 0, in the code between "
          "MPI_Init at app.py:1 and MPI_Send at app.py:88 in main. That rank takes 60.0 ms longer "
          "than the other ranks. Balancing this would shorten the run by 30%")));
}

TEST(Waits, ASendWaitsOnlyForAReceiveThatIsPostedBeforeItReturns) {
  Program program(2);
  program.Call(0, "MPI_Send", To(1), 10, 10.1);
  program.Call(0, "MPI_Send", To(1), 20, 55);
  program.Call(1, "MPI_Recv", From(0), 40, 41);
  program.Call(1, "MPI_Recv", From(0), 50, 56);
  EXPECT_THAT(program.End(100).waits, ElementsAre(Waited(WaitKind::kLateReceiver, 0, 1, 30)));
}

TEST(Waits, AWaitForSeveralRequestsCountsOnceAndForTheLastOfThem) {
  Program program(3);
  const uint64_t one = program.Call(0, "MPI_Irecv", From(1, kPosts), 1, 2);
  const uint64_t other = program.Call(0, "MPI_Irecv", From(2, kPosts), 2, 3);
  program.Wait(0, "MPI_Waitall", {one, other}, 10, 62);
  program.Call(1, "MPI_Send", To(0), 60, 61);
  program.Call(2, "MPI_Send", To(0), 30, 31);
  EXPECT_THAT(program.End(100).waits, ElementsAre(Waited(WaitKind::kLateSender, 0, 1, 50)));
}

TEST(Waits, AShortWaitForASenderDoesNotHideALongOneForAReceiver) {
  Program program(3);
  const uint64_t receive = program.Call(0, "MPI_Irecv", From(1, kPosts), 1, 2);
  const uint64_t send = program.Call(0, "MPI_Issend", To(2, kPosts), 2, 3);
  program.Wait(0, "MPI_Waitall", {receive, send}, 10, 62);
  program.Call(1, "MPI_Send", To(0), 11, 11);
  program.Call(2, "MPI_Recv", From(0), 60, 61);
  EXPECT_THAT(program.End(100).waits, ElementsAre(Waited(WaitKind::kLateReceiver, 0, 2, 50)));
}

TEST(Waits, ASmallSendThatTakesLongWaitsForItsReceiverToEnterAnyCall) {
  Program program(2);
  program.Call(0, "MPI_Send", To(1), 10, 60);
  program.Call(1, "MPI_Comm_free", {}, 59, 61);
  program.Call(1, "MPI_Recv", From(0), 70, 71);
  EXPECT_THAT(program.End(100).waits, ElementsAre(Waited(WaitKind::kLateReceiver, 0, 1, 50)));
}

TEST(Waits, ATestThatReturnsAtOnceDoesNotWait) {
  Program program(2);
  program.Wait(0, "MPI_Test", {program.Call(0, "MPI_Irecv", From(1, kPosts), 1, 2)}, 61, 62);
  program.Call(1, "MPI_Send", To(0), 60, 61);
  EXPECT_THAT(program.End(100).waits, IsEmpty());
}

TEST(Waits, ALargeSendWaitsUntilItsReceiverIsBackInMpi) {
  Program program(2);
  Shape send = To(1);
  Shape receive = From(0, kPosts);
  send.bytes = receive.bytes = 1 << 20;
  program.Call(0, "MPI_Send", send, 10, 62);
  program.Wait(1, "MPI_Wait", {program.Call(1, "MPI_Irecv", receive, 1, 2)}, 60, 62);
  EXPECT_THAT(program.End(100).waits, ElementsAre(Waited(WaitKind::kLateReceiver, 0, 1, 50)));
}

TEST(Waits, FinalizeWaitsForTheLastRank) {
  Program program(2);
  for (const uint32_t rank : {0, 1}) program.Call(rank, "MPI_Barrier", Together(0, 0), 10, 10);
  EXPECT_THAT(program.EndEach({20, 100}).waits, ElementsAre(Waited(WaitKind::kFinalize, 0, 1, 80)));
}

TEST(Waits, AllWaitForTheLastToEnterACollective) {
  Program program(3);
  program.Call(0, "MPI_Allreduce", Together(8, 8), 10, 52);
  program.Call(1, "MPI_Allreduce", Together(8, 8), 50, 52);
  program.Call(2, "MPI_Allreduce", Together(8, 8), 30, 52);
  EXPECT_THAT(program.End(60).waits, ElementsAre(Waited(WaitKind::kCollective, 0, 1, 40),
                                                 Waited(WaitKind::kCollective, 2, 1, 20)));
}

TEST(Waits, ABroadcastWaitsForItsRootAlone) {
  Program program(3);
  program.Call(0, "MPI_Bcast", Together(0, 8, 1), 10, 32);
  program.Call(1, "MPI_Bcast", Together(8, 0, 1), 30, 31);
  program.Call(2, "MPI_Bcast", Together(0, 8, 1), 50, 51);
  EXPECT_THAT(program.End(60).waits, ElementsAre(Waited(WaitKind::kCollective, 0, 1, 20)));
}

TEST(Waits, ANonblockingCollectiveWaitsInTheCallThatCompletesIt) {
  Program program(2);
  const Shape shape = Together(8, 8, kNoPeer, kPosts);
  program.Wait(0, "MPI_Wait", {program.Call(0, "MPI_Iallreduce", shape, 1, 2)}, 15, 43);
  program.Wait(1, "MPI_Wait", {program.Call(1, "MPI_Iallreduce", shape, 40, 41)}, 42, 43);
  EXPECT_THAT(program.End(60).waits, ElementsAre(Waited(WaitKind::kCollective, 0, 1, 25)));
}

TEST(Causes, WaitingIsTracedBackThroughAChain) {
  Program program(4);
  program.At(10).Call(0, "MPI_Ssend", To(1), 50, 50);
  for (uint32_t rank = 1; rank < 4; ++rank) {
    program.At(20).Call(rank, "MPI_Recv", From(rank - 1), 0, 50);
    if (rank != 3) program.At(30).Call(rank, "MPI_Send", To(rank + 1), 50, 50);
  }
  program.End(60);
  EXPECT_THAT(program.Causes(), ElementsAre(Pair("0: before MPI_Ssend", 150 * kMs)));
}

TEST(Causes, EachLinkOfAChainAnswersForWhatItAdds) {
  Program program(3);
  program.Call(0, "MPI_Ssend", To(1), 50, 50);
  program.Call(1, "MPI_Recv", From(0), 0, 50);
  program.Call(1, "MPI_Send", To(2), 70, 70);
  program.Call(2, "MPI_Recv", From(1), 0, 70);
  program.End(80);
  EXPECT_THAT(program.Causes(), ElementsAre(Pair("0: before MPI_Ssend", 100 * kMs),
                                            Pair("1: before MPI_Send", 20 * kMs)));
}

TEST(Causes, OnlyTheCodeThatTookLongerIsBlamed) {
  Program program(2);
  program.Call(0, "MPI_Comm_free", {}, 40, 40);
  program.Call(0, "MPI_Barrier", Together(0, 0), 70, 70);
  program.Call(1, "MPI_Comm_free", {}, 10, 10);
  program.Call(1, "MPI_Barrier", Together(0, 0), 40, 70);
  program.End(80);
  EXPECT_THAT(program.Causes(), ElementsAre(Pair("0: before MPI_Comm_free", 30 * kMs)));
}

TEST(CriticalPath, FollowsWhoeverIsLate) {
  Program program(2);
  program.Call(0, "MPI_Barrier", Together(0, 0), 30, 31);
  program.Call(1, "MPI_Barrier", Together(0, 0), 10, 31);
  program.Call(0, "MPI_Allreduce", Together(8, 8), 41, 83);
  program.Call(1, "MPI_Allreduce", Together(8, 8), 81, 83);
  const Analysis& analysis = program.End(90);
  EXPECT_EQ(analysis.critical_path.time_ns, 90 * kMs);
  EXPECT_THAT(
      program.Path(),
      UnorderedElementsAre(Pair("before MPI_Barrier", 30 * kMs), Pair("MPI_Barrier", kMs),
                           Pair("before MPI_Allreduce", 50 * kMs), Pair("MPI_Allreduce", 2 * kMs),
                           Pair("before MPI_Finalize", 7 * kMs)));
}

TEST(Efficiency, IsTheProductOfBalanceAndCommunication) {
  Program program(2);
  program.Call(0, "MPI_Barrier", Together(0, 0), 80, 100);
  program.Call(1, "MPI_Barrier", Together(0, 0), 40, 100);
  const Efficiency& efficiency = program.End(100).efficiency;
  EXPECT_DOUBLE_EQ(efficiency.LoadBalance(), 0.75);
  EXPECT_DOUBLE_EQ(efficiency.Communication(), 0.8);
  EXPECT_THAT(efficiency.slow_ranks, ElementsAre(testing::Field(&Efficiency::SlowRank::rank, 0)));
}

void CheckSums(const Analysis& analysis, int64_t run_ns) {
  int64_t in_calls_ns = 0;
  for (const CallTotal& site : analysis.sites) {
    RC_ASSERT(site.wait_ns <= site.time_ns);
    in_calls_ns += site.wait_ns;
  }
  const auto sum = [](const auto& entries, auto time) {
    int64_t ns = 0;
    for (const auto& entry : entries) ns += std::invoke(time, entry);
    return ns;
  };
  const std::vector<int64_t> sums{in_calls_ns, sum(analysis.waits, &WaitTotal::time_ns),
                                  sum(analysis.causes, &CauseTotal::time_ns),
                                  sum(analysis.ranks, &RankAnalysis::caused_ns)};
  RC_ASSERT(sums == std::vector<int64_t>(sums.size(), analysis.wait_ns));
  // It is no longer than the run and, since all ranks begin together, no shorter.
  RC_ASSERT(analysis.critical_path.time_ns == run_ns);
}

TEST(Waits, FitTheirCallsAndAddUpToTheirCauses) {
  EXPECT_TRUE(rc::check([](uint32_t seed) {
    RandomProgram program(*rc::gen::inRange<uint32_t>(2, 9), seed);
    const Analysis& analysis = program.Play(*rc::gen::inRange(1, 300));
    CheckSums(analysis, static_cast<int64_t>(program.End()) * kMs);
  }));
}

}  // namespace
}  // namespace libprof
