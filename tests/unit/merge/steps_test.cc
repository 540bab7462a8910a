// Steps, found from constructed calls.

#include <gmock/gmock.h>

#include "merge/analyse/steps/cutter.h"

namespace libprof {
namespace {

using testing::Each;
using testing::IsEmpty;
using testing::SizeIs;

// A letter is a call of 1 ns from a site of its own, and a dot is 100 ns of work.
std::vector<int64_t> StepTimes(const std::string& program) {
  std::vector<FlatSlice> slices;
  int64_t now_ns = 0;
  for (const char letter : program) {
    if (letter != '.') slices.push_back({now_ns, now_ns + 1, static_cast<uint32_t>(letter)});
    now_ns += letter == '.' ? 100 : 1;
  }
  std::vector<int64_t> times_ns;
  const std::optional<StepPattern> pattern = FindStepPattern(slices);
  if (!pattern) return times_ns;
  const auto cutter = CutByPattern(*pattern, [&](const StepSpan& step) {
    if (step.drops_first) times_ns.erase(times_ns.begin());
    times_ns.push_back(step.Length());
  });
  cutter->Add(slices);
  cutter->Finish();
  return times_ns;
}

std::string Times(int count, const std::string& part) {
  std::string whole;
  for (int at = 0; at < count; ++at) whole += part;
  return whole;
}

TEST(Steps, AreTheRoundsOfTheLoopWithoutWhatComesBeforeAndAfter) {
  const std::vector<int64_t> times = StepTimes("xyyyy" + Times(50, ".abc") + "..zzw");
  EXPECT_THAT(times, SizeIs(50));
  EXPECT_THAT(times, Each(103));
}

TEST(Steps, HoldSeveralCallsFromOneLine) {
  EXPECT_THAT(StepTimes("x" + Times(30, ".rrrrssssw")), SizeIs(30));
  EXPECT_THAT(StepTimes("x" + Times(30, ".rswrswrsw")), SizeIs(30));
}

TEST(Steps, MayDoMoreNowAndThen) {
  EXPECT_THAT(StepTimes("x" + Times(10, Times(9, ".abc") + ".abc.op")), SizeIs(100));
}

TEST(Steps, KeepTheirWorkWhereAnOccasionalCallFollowsIt) {
  const std::vector<int64_t> times = StepTimes("x" + Times(10, Times(4, ".abc") + ".oabc"));
  EXPECT_THAT(times, SizeIs(50));
  EXPECT_THAT(times, Each(testing::AnyOf(103, 104)));
}

// As in LULESH, where two exchanges of a step share most of their lines.
TEST(Steps, AreNotThePhasesThatTakeTurnsInThem) {
  EXPECT_THAT(StepTimes("x" + Times(40, "a.rrrssswb.rrrssswc")), SizeIs(40));
  EXPECT_THAT(StepTimes("x" + Times(40, ".rrrsssw.rrrssswc")), SizeIs(80));
}

// As in LAMMPS, where one step in twenty begins in another way.
TEST(Steps, AreCountedRightWhereTheirFirstCallsVary) {
  const std::string loop = Times(5, Times(19, "ab.cd") + "op.cd") + "ab.cd";
  EXPECT_THAT(StepTimes("x" + loop + "z"), SizeIs(101));
  EXPECT_THAT(StepTimes("x.cdy" + loop + "z"), SizeIs(101));
}

TEST(Steps, AreNotFoundWhereNothingRepeats) {
  EXPECT_THAT(StepTimes(""), IsEmpty());
  EXPECT_THAT(StepTimes("x.abc"), IsEmpty());
  EXPECT_THAT(StepTimes("a.b..c.d...e.f"), IsEmpty());
}

}  // namespace
}  // namespace libprof
