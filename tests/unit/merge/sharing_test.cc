// That no result depends on how the work is shared out, and the parts on which that rests.
#include <gmock/gmock.h>
#include <rapidcheck.h>

#include <random>

#include "merge/align/clocks.h"
#include "merge/api/session.h"
#include "merge/base/sorted_list.h"
#include "merge/report/report.h"
#include "proto/request_map.h"
#include "tests/unit/merge/staged_run.h"

namespace libprof {
namespace {

// Ranks that work for random times, send to random others and sometimes all meet. Its times are
// coarse, so that many waits end together.
Run RandomRun(uint32_t ranks, int rounds, uint64_t seed) {
  constexpr double kTickNs = 1000;
  std::mt19937_64 random(seed);
  StagedRun stage(ranks);
  std::vector<double> now_ns(ranks);
  const auto work = [&](uint32_t rank) {
    stage.set_line(1 + static_cast<uint32_t>(random() % 3));
    return now_ns[rank] += kTickNs * static_cast<double>(random() % 4);
  };
  for (int round = 0; round < rounds; ++round) {
    for (uint32_t from = 0; from < ranks; ++from) {
      const auto to = static_cast<uint32_t>((from + 1 + random() % (ranks - 1)) % ranks);
      const double sent_ns = work(from);
      stage.Call(from, "MPI_Send",
                 {.action = Action::kSend, .peer = static_cast<int32_t>(to), .tag = 0}, sent_ns,
                 sent_ns);
      const double posted_ns = work(to);
      now_ns[to] = std::max(posted_ns, sent_ns);
      stage.Call(to, "MPI_Recv",
                 {.action = Action::kReceive, .peer = static_cast<int32_t>(from), .tag = 0},
                 posted_ns, now_ns[to]);
    }
    if (random() % 3 != 0) continue;
    for (uint32_t rank = 0; rank < ranks; ++rank) work(rank);
    const double last_ns = std::ranges::max(now_ns);
    for (uint32_t rank = 0; rank < ranks; ++rank)
      stage.Collective(rank, "MPI_Allreduce", 8, 8, std::exchange(now_ns[rank], last_ns), last_ns);
  }
  Run run = stage.Finish();
  for (RankTrace& rank : run.ranks) rank.finished = true;
  AlignClocks(run);
  return run;
}

TEST(Sharing, TheReportIsTheSameForAnyNumberOfThreads) {
  for (const auto& [ranks, rounds] : {std::pair(2U, 3000), {7U, 300}, {70U, 20}}) {
    const auto report = [&, ranks = ranks, rounds = rounds](uint32_t threads) {
      Session session(RandomRun(ranks, rounds, ranks), threads);
      EXPECT_EQ(Job(session.run(), session.executor()).sharding.groups.size(),
                std::min(threads, ranks));
      const Summary& summary = session.Analyse({}).summary;
      int64_t caused_ns = 0;
      for (const RankAnalysis& rank : summary.analysis.ranks) caused_ns += rank.caused_ns;
      EXPECT_GT(caused_ns, 0);
      EXPECT_EQ(caused_ns, summary.analysis.wait_ns);
      return JsonReport(session.run(), summary, {});
    };
    const std::string alone = report(1);
    EXPECT_EQ(report(2), alone);
    EXPECT_EQ(report(5), alone);
  }
}

// A key, and how many records had it.
struct Counted {
  int64_t key = 0;
  int64_t count = 1;

  static int64_t Key(const Counted& record) { return record.key; }
  static void Combine(Counted& kept, const Counted& other) { kept.count += other.count; }
  static bool Follows(const Counted& last, const Counted& next) { return next.key > last.key; }
  static bool Trim(const Counted& /*last*/, Counted& /*next*/) { return false; }
};

TEST(SortedList, SortsAndCombinesHoweverLateRecordsCome) {
  for (const uint64_t lateness : {1, 20, 400, 100'000}) {
    std::mt19937_64 random(lateness);
    SortedList<Counted, Counted> list(ListStore(1'000'000));
    std::map<int64_t, int64_t> expected;
    for (int64_t at = 0; at < 5000; ++at) {
      const int64_t key = at - static_cast<int64_t>(random() % lateness);
      list.Add({key});
      ++expected[key];
    }
    std::vector<std::pair<int64_t, int64_t>> found;
    const ScratchList<Counted> sorted = list.Finish();
    for (const Counted& record : sorted.Forwards()) found.emplace_back(record.key, record.count);
    EXPECT_THAT(found, testing::ElementsAreArray(expected));
    EXPECT_GT(sorted.Blocks(), 2);
  }
}

TEST(RequestMap, AgreesWithAPlainMap) {
  EXPECT_TRUE(rc::check([] {
    RequestMap<int> map;
    std::map<uint64_t, int> plain;
    int value = 0;
    for (const auto& [slot, turn, puts] :
         *rc::gen::arbitrary<std::vector<std::tuple<uint8_t, uint8_t, bool>>>()) {
      const uint64_t request = slot % 3 + uint64_t{64} * (turn % 3);
      if (puts) {
        map.Put(request, plain[request] = ++value);
        continue;
      }
      const auto held = plain.extract(request);
      const int* taken = map.Take(request);
      RC_ASSERT((taken != nullptr ? *taken : 0) == (held ? held.mapped() : 0));
    }
  }));
}

}  // namespace
}  // namespace libprof
