// Runs of polls, of which most go untimed, against a clock that the test moves.

#include <gtest/gtest.h>

#include "collector/call_recorder.h"
#include "merge/read/load_run.h"
#include "merge/read/thread_reader.h"
#include "tests/unit/scratch_folder.h"

namespace libprof {
namespace {

constexpr Function kTest("MPI_Test");
constexpr uint64_t kSubject = 7;

uint64_t Distance(uint64_t one, uint64_t other) {
  return std::max(one, other) - std::min(one, other);
}

class PollsTest : public testing::Test {
 protected:
  struct Found {
    uint64_t calls = 0;
    uint64_t inside = 0;
    uint64_t begin = 0;
    uint64_t end = 0;
    uint64_t last_duration = 0;  // Of a poll that succeeded.
    std::vector<uint64_t> requests;
  };

  // As a wrapper goes about it.
  void Poll(uint64_t duration, uint64_t gap, bool succeeds = false) {
    Call call{.function = &kTest, .return_address = 1, .frame = 1};
    const bool spins = recorder_.IsSpinning(kSubject);
    const bool is_blind = spins && recorder_.spins_blind();
    const auto read = [&] { return is_blind ? recorder_.last_ticks() : Read(); };
    spins ? recorder_.Reenter(call, read) : recorder_.Enter(call, {}, read);
    now_ += duration;
    inside_ += succeeds ? 0 : duration;
    if (succeeds || !spins || !recorder_.TrySpin(call)) {
      call.end_ticks = Read();
      if (spins) call.begin_ticks = recorder_.EstimateBegin(call.begin_ticks, call.end_ticks);
      succeeds ? AddCall(call) : AddTimedPoll(call);
    }
    recorder_.Commit(call);
    last_end_ = std::exchange(now_, now_ + gap);
  }

  // From the buffer, as after a kill.
  Found ReadBack() const {
    const libprof::Run run = LoadRun({folder_.path()});
    ReadContext context(run.catalog);
    Found found;
    for (SliceReader reader(run.ranks.at(0), run.ranks[0].threads.at(0), context); reader.Next();) {
      const Slice slice = reader.slice();
      if (found.begin == 0) found.begin = slice.begin_ticks;
      found.end = slice.end_ticks;
      for (const Polls& polls : slice.polls) {
        found.calls += polls.calls;
        found.inside += polls.ticks;
      }
      if (slice.polls.empty()) found.last_duration = slice.end_ticks - slice.begin_ticks;
      if (const Polled* polled = slice.polled(); polled != nullptr && found.requests.empty())
        polled->ForRequests([&](uint64_t id) { found.requests.push_back(id); });
    }
    return found;
  }

  uint64_t now_ = 1000;
  uint64_t last_end_ = 0;
  uint64_t inside_ = 0;
  uint64_t readings_ = 0;
  bool may_take_long_ = false;

 private:
  uint64_t Read() {
    ++readings_;
    return now_;
  }

  const ShapeId& Intern(uint8_t flags) {
    const ShapeKey key{1, &kTest, ShapeKey::Kind(0, Action::kNone, flags)};
    const ShapeId* known = recorder_.FindShape(key);
    return known != nullptr ? *known : recorder_.DefineShape(key, {}, [] {});
  }

  void AddCall(const Call& call) {
    recorder_.BeginCall(call);
    recorder_.AddCall(call, Intern(0));
  }

  void AddTimedPoll(const Call& call) {
    if (recorder_.TryAddPoll(call, kSubject)) return;
    recorder_.BeginPoll(call);
    recorder_.AddPoll(call, Intern(kFoundNothing), kSubject);
    for (const uint64_t request : {5, 9, 2}) recorder_.AddPolledRequest(request);
    if (may_take_long_) recorder_.ExpectLongPoll();
  }

  ScratchFolder folder_;
  TraceFile file_{folder_.path() / "rank-0", {.id = 1, .world_size = 1}};
  CallRecorder recorder_{file_, now_, false, nullptr};
};

TEST_F(PollsTest, ATightRunHardlyReadsTheClockAndKeepsItsCountAndTimes) {
  constexpr uint64_t kPolls = 100'000;
  for (uint64_t i = 0; i < kPolls; ++i) Poll(5 + i % 3, 14);
  EXPECT_LT(readings_, kPolls / 20);
  const Found killed = ReadBack();
  EXPECT_EQ(killed.calls, kPolls);
  EXPECT_EQ(killed.begin, 1000U);
  EXPECT_LE(Distance(killed.end, last_end_), 96 * 20U);
  EXPECT_LE(Distance(killed.inside, inside_), inside_ / 50);
  EXPECT_EQ(killed.requests, std::vector<uint64_t>({2, 5, 9}));

  Poll(100, 0, /*succeeds=*/true);
  const Found whole = ReadBack();
  EXPECT_EQ(whole.end, last_end_);
  EXPECT_LE(Distance(whole.last_duration, 100), 20U);
}

TEST_F(PollsTest, WorkAfterATightRunIsNotBookedAsTheNextPolls) {
  for (int i = 0; i < 1000; ++i) Poll(6, 4);
  now_ += 100'000'000;
  Poll(6, 0, /*succeeds=*/true);
  const Found found = ReadBack();
  EXPECT_EQ(found.last_duration, 6U);
  EXPECT_LE(Distance(found.inside, inside_), 12U);
}

TEST_F(PollsTest, ATestThatCopiesALargeMessageHasItsTrueTime) {
  may_take_long_ = true;
  for (int i = 0; i < 1000; ++i) Poll(6, 4);
  EXPECT_LT(readings_, 1100U);
  Poll(100'000, 0, /*succeeds=*/true);
  EXPECT_EQ(ReadBack().last_duration, 100'000U);
}

// Some polls are long, or the program's time between them is, or both.
class UnevenPolls : public PollsTest,
                    public testing::WithParamInterface<std::pair<uint64_t, uint64_t>> {};

TEST_P(UnevenPolls, HaveTheirTimeInsideRightToATenthOfTheRun) {
  const auto [long_poll, long_gap] = GetParam();
  for (uint64_t i = 0; i < 400'000; ++i)
    Poll(i % 499 == 100 ? long_poll : 6, i % 499 == 350 ? long_gap : 4);
  EXPECT_LE(Distance(ReadBack().inside, inside_), now_ / 10);
}

INSTANTIATE_TEST_SUITE_P(Polls, UnevenPolls,
                         testing::ValuesIn(std::vector<std::pair<uint64_t, uint64_t>>{
                             {20'000, 4}, {6, 20'000}, {20'000, 20'000}, {3000, 4}, {3000, 3000}}));

}  // namespace
}  // namespace libprof
