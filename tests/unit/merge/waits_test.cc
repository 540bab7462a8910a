// Waiting, its causes, the critical path and the findings, on constructed traces.

#include <gmock/gmock.h>
#include <rapidcheck.h>

#include <random>

#include "merge/align/clocks.h"
#include "merge/api/session.h"
#include "merge/report/finding_formatter.h"
#include "tests/unit/merge/staged_run.h"

namespace libprof {
namespace {

using testing::Each;
using testing::ElementsAre;
using testing::FieldsAre;
using testing::HasSubstr;
using testing::IsEmpty;
using testing::Pair;
using testing::UnorderedElementsAre;

constexpr int64_t kMs = 1'000'000;

// Its times are milliseconds. MPI has started at 0.
class Program {
 public:
  explicit Program(uint32_t ranks) : stage_(ranks), ranks_(ranks) {
    for (uint32_t rank = 0; rank < ranks; ++rank) {
      Call(rank, "MPI_Init", {.action = Action::kStartup}, 0, 0);
    }
  }

  Program& At(uint32_t line) {
    stage_.set_line(line);
    return *this;
  }

  uint64_t Call(uint32_t rank, const std::string& function, const Shape& shape, double begin,
                double end) {
    return stage_.Call(rank, function, shape, begin * kMs, end * kMs);
  }

  void Wait(uint32_t rank, const std::string& function, const std::vector<uint64_t>& requests,
            double begin, double end) {
    stage_.Wait(rank, function, requests, begin * kMs, end * kMs);
  }

  // All ranks enter MPI_Finalize then.
  const Analysis& End(double at) { return EndEach(std::vector<double>(ranks_, at)); }

  // Each rank enters it at its own time, and leaves it with the last.
  const Analysis& EndEach(const std::vector<double>& at) {
    stage_.set_line(99);
    const double last = std::ranges::max(at);
    for (uint32_t rank = 0; rank < ranks_; ++rank) {
      Call(rank, "MPI_Finalize", {.action = Action::kStartup}, at[rank], last);
    }
    Run run = stage_.Finish();
    for (RankTrace& rank : run.ranks) rank.finished = true;
    AlignClocks(run);
    analysis_ = session_.emplace(std::move(run)).Analyse({}).summary.analysis;
    return analysis_;
  }

  // By "rank: location".
  std::map<std::string, int64_t> Causes() const {
    std::map<std::string, int64_t> causes;
    for (size_t rank = 0; rank < ranks_; ++rank) {
      for (const LocationTime& cause : analysis_.ranks[rank].causes) {
        causes[std::to_string(rank) + ": " + Name(cause.location)] = cause.time_ns;
      }
    }
    return causes;
  }

  std::map<std::string, int64_t> Path() const {
    std::map<std::string, int64_t> path;
    for (const LocationTime& part : analysis_.critical_path.parts)
      path[Name(part.location)] = part.time_ns;
    return path;
  }

  std::vector<std::string> Findings() const { return FindingTexts(session_->run(), analysis_); }

 private:
  std::string Name(uint32_t index) const {
    const Location& location = analysis_.locations[index];
    return (location.kind == Location::Kind::kBefore ? "before " : "") + location.name;
  }

  StagedRun stage_;
  uint32_t ranks_;
  std::optional<Session> session_;
  Analysis analysis_;
};

Shape To(uint32_t peer, uint8_t flags = 0) {
  return {.action = Action::kSend,
          .flags = flags,
          .peer = static_cast<int32_t>(peer),
          .tag = 0,
          .bytes = 8};
}

Shape From(uint32_t peer, uint8_t flags = 0) {
  Shape shape = To(peer, flags);
  shape.action = Action::kReceive;
  return shape;
}

Shape Together(uint64_t gives, uint64_t gets, int32_t root = kNoPeer, uint8_t flags = 0) {
  return {.action = Action::kCollective,
          .flags = flags,
          .peer = root,
          .bytes = gives,
          .received_bytes = gets};
}

auto Waited(WaitKind kind, uint32_t rank, uint32_t cause, int64_t ms, uint64_t count = 1) {
  return FieldsAre(kind, rank, cause, count, ms * kMs);
}

TEST(Waits, AReceiveWaitsUntilItsSendBegins) {
  Program program(2);
  program.At(88).Call(0, "MPI_Send", To(1), 70, 72);
  program.At(90).Call(1, "MPI_Recv", From(0), 10, 75);
  EXPECT_THAT(program.End(100).waits, ElementsAre(Waited(WaitKind::kLateSender, 1, 0, 60)));
  EXPECT_THAT(program.Causes(), ElementsAre(Pair("0: before MPI_Send", 60 * kMs)));
  EXPECT_THAT(program.Findings(),
              ElementsAre("30% of the run is waiting. Nearly all of it begins on rank 0, in the "
                          "code before MPI_Send at app.py:88 in main. That rank takes 60.0 ms "
                          "longer than the other ranks."));
}

TEST(Waits, ASendWaitsOnlyForAReceiveThatIsPostedBeforeItReturns) {
  Program program(2);
  program.Call(0, "MPI_Send", To(1), 10, 11);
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

TEST(Waits, ATestDoesNotWait) {
  Program program(2);
  program.Wait(0, "MPI_Test", {program.Call(0, "MPI_Irecv", From(1, kPosts), 1, 2)}, 10, 62);
  program.Call(1, "MPI_Send", To(0), 60, 61);
  EXPECT_THAT(program.End(100).waits, IsEmpty());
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

// In each step all compute for as long as `work` says, and then meet.
std::vector<std::string> FindingsOfSteps(uint32_t ranks,
                                         const std::function<double(int, uint32_t)>& work) {
  Program program(ranks);
  double now = 0;
  for (int step = 0; step < 40; ++step) {
    std::vector<double> times;
    for (uint32_t rank = 0; rank < ranks; ++rank) times.push_back(now + work(step, rank));
    now = std::ranges::max(times);
    for (uint32_t rank = 0; rank < ranks; ++rank) {
      program.At(5).Call(rank, "MPI_Allreduce", Together(8, 8), times[rank], now);
    }
  }
  program.End(now);
  return program.Findings();
}

TEST(Findings, NameOneSlowRankOfMany) {
  EXPECT_THAT(FindingsOfSteps(64, [](int, uint32_t rank) { return rank == 7 ? 15 : 10; }),
              ElementsAre("33% of the run is waiting. Nearly all of it begins on rank 7, in the "
                          "code before MPI_Allreduce at app.py:5 in main. That rank takes 200 ms "
                          "longer than the other ranks."));
}

TEST(Findings, GiveImbalanceAsAShareOfTheTimeUntilTheLastRankEnds) {
  Program program(4);
  // Three ranks idle for 80 ms each, of the 400 ms that the four are held.
  EXPECT_DOUBLE_EQ(program.EndEach({20, 100, 20, 20}).efficiency.LoadBalance(), 0.4);
  EXPECT_THAT(program.Findings(),
              ElementsAre(HasSubstr("60% of the run is lost to imbalance: rank 1 computes")));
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
      EXPECT_THAT(noisy(ranks, 20), Each(HasSubstr("No rank stands out"))) << ranks;
    }
  }
}

// Ranks that work for random times between messages and collectives, of every kind that waits.
class RandomProgram {
 public:
  RandomProgram(uint32_t ranks, uint32_t seed) : program_(ranks), now_(ranks), random_(seed) {}

  const Analysis& Play(int operations) {
    for (int at = 0; at < operations; ++at) {
      program_.At(1 + Below(3));
      if (Below(4) == 0) {
        Collective();
      } else {
        Message();
      }
    }
    return program_.End(End());
  }

  double End() const { return std::ranges::max(now_) + 1; }

 private:
  uint32_t Below(size_t end) { return static_cast<uint32_t>(random_() % end); }
  double Work(uint32_t rank) { return now_[rank] += Below(20); }

  void Message() {
    const uint32_t from = Below(now_.size());
    const auto to = static_cast<uint32_t>((from + 1 + Below(now_.size() - 1)) % now_.size());
    const bool posts = Below(2) == 0;
    const uint64_t request =
        posts ? program_.Call(to, "MPI_Irecv", From(from, kPosts), now_[to], now_[to]) : 0;
    const double sent = Work(from);
    const double asked = Work(to);
    now_[to] = std::max(sent, asked) + Below(3);
    now_[from] = Below(2) == 0 ? now_[to] : sent;
    program_.Call(from, "MPI_Send", To(to), sent, now_[from]);
    if (posts) return program_.Wait(to, "MPI_Wait", {request}, asked, now_[to]);
    program_.Call(to, "MPI_Recv", From(from), asked, now_[to]);
  }

  void Collective() {
    for (uint32_t rank = 0; rank < now_.size(); ++rank) Work(rank);
    const bool rooted = Below(2) == 0;
    const uint32_t root = Below(now_.size());
    const double ready = rooted ? now_[root] : std::ranges::max(now_);
    for (uint32_t rank = 0; rank < now_.size(); ++rank) {
      const double begin = std::exchange(now_[rank], std::max(now_[rank], ready) + Below(3));
      const Shape shape =
          rooted ? Together(rank == root ? 8 : 0, rank == root ? 0 : 8, static_cast<int32_t>(root))
                 : Together(8, 8);
      program_.Call(rank, rooted ? "MPI_Bcast" : "MPI_Allreduce", shape, begin, now_[rank]);
    }
  }

  Program program_;
  std::vector<double> now_;
  std::mt19937 random_;
};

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
