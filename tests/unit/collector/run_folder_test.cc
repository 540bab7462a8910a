#include "collector/run_folder.h"

#include <gmock/gmock.h>

#include "collector/trace_file.h"
#include "tests/unit/scratch_folder.h"

namespace libprof {
namespace {

class JoinRunTest : public testing::Test {
 protected:
  JoinedRun Join(uint64_t launch_id, uint32_t rank, uint32_t size = 2, uint32_t world = 0,
                 const std::optional<LaunchIdentity>& identity = {}) {
    last_ = {.id = ++processes_,
             .launch_id = launch_id,
             .rank = rank,
             .world_size = size,
             .command = {"/opt/my app"},
             .start_unix_ns = 1'700'000'000'000'000'000,
             .world = world};
    return JoinRun(logs_.path(), last_, identity,
                   [&](const std::string& stem) { const TraceFile file(stem, last_); });
  }

  ProcessInfo last_;
  ScratchFolder logs_;
  uint64_t processes_ = 0;
};

TEST_F(JoinRunTest, TheFirstRankNamesTheRunAndTheRestJoinIt) {
  const JoinedRun first = Join(7, 1);
  const JoinedRun second = Join(7, 0);
  EXPECT_EQ(first.folder, logs_.path() / "runs" / "20231114-221320-my_app-000001");
  EXPECT_EQ(second.folder, first.folder);
  EXPECT_TRUE(first.founded);
  EXPECT_FALSE(second.founded);
}

TEST_F(JoinRunTest, LaunchesThatOverlapStayApart) {
  const JoinedRun first = Join(7, 0);
  EXPECT_NE(Join(8, 1).folder, first.folder);
  EXPECT_EQ(Join(7, 1).folder, first.folder);
}

TEST_F(JoinRunTest, ARepeatedLaunchIdIsANewRun) {
  const JoinedRun first = Join(7, 0);
  Join(7, 1);
  const JoinedRun second = Join(7, 1);
  EXPECT_NE(second.folder, first.folder);
  EXPECT_TRUE(second.founded);
  EXPECT_EQ(Join(7, 0).folder, second.folder);
}

TEST_F(JoinRunTest, ALargerLaunchWithTheSameIdDoesNotFillUpTheLast) {
  const JoinedRun small = Join(7, 0);
  Join(7, 1);
  const JoinedRun large = Join(7, 3, 4);
  EXPECT_NE(large.folder, small.folder);
  EXPECT_EQ(Join(7, 0, 4).folder, large.folder);
}

TEST_F(JoinRunTest, EachCommandOfTheRanksShellsIsARunHoweverFarApartTheyAre) {
  const auto join = [&](uint32_t rank, const std::vector<uint64_t>& command) {
    return Join(7, rank, 2, 0, LaunchIdentity{.family = 100 + rank, .command = command}).folder;
  };
  const std::filesystem::path first = join(0, {1});
  const std::filesystem::path second = join(0, {2});
  EXPECT_NE(first, second);
  EXPECT_EQ(join(1, {3}), first);
  EXPECT_EQ(join(1, {4}), second);
  EXPECT_EQ(join(0, {5, 2}), second);  // The second has started a shell of its own.
}

TEST_F(JoinRunTest, SpawnedWorldsAreNumberedInTurnAndJoinTheLatestLaunch) {
  Join(7, 0);
  const JoinedRun parent = Join(7, 0);
  std::vector<uint32_t> worlds;
  for (const auto& [rank, size] : {std::pair(0, 1), {1, 2}, {0, 2}, {0, 1}}) {
    EXPECT_EQ(Join(7, rank, size, kNextWorld).folder, parent.folder);
    worlds.push_back(last_.world);
  }
  EXPECT_THAT(worlds, testing::ElementsAre(1, 2, 2, 3));
}

TEST_F(JoinRunTest, ASpawnedProcessThatTracesBeforeMpiStillFindsItsParents) {
  const JoinedRun parent = Join(7, 0);
  Join(7, 0, 3, 0, LaunchIdentity{.family = 100, .name_is_kept = true});
  EXPECT_EQ(Join(7, 0, 3, kNextWorld).folder, parent.folder);
}

TEST_F(JoinRunTest, ARanksChildJoinsItsRunAndAnotherFamilyFoundsTheNext) {
  const JoinedRun parent = Join(7, 1, 2, 0, LaunchIdentity{.family = 100});
  const JoinedRun child = Join(7, 1, 2, 0, LaunchIdentity{.family = 100});
  EXPECT_EQ(parent.stem, parent.folder / "rank-1");
  EXPECT_EQ(child.stem, parent.folder / "rank-1.process-2");

  const JoinedRun later = Join(7, 1, 2, 0, LaunchIdentity{.family = 101});
  EXPECT_NE(later.folder, parent.folder);
  // Rank 0 is still free in the earlier run.
  EXPECT_EQ(Join(7, 0, 2, 0, LaunchIdentity{.family = 102}).folder, later.folder);
}

TEST_F(JoinRunTest, AProcessThatMayNotStartMpiLeavesTheRanksNameFree) {
  const JoinedRun early = Join(7, 1, 2, 0, LaunchIdentity{.family = 100, .name_is_kept = true});
  EXPECT_EQ(Join(7, 1).stem, early.folder / "rank-1");
}

TEST_F(JoinRunTest, ALinkCannotLeadOutOfTheLogDirectory) {
  std::filesystem::create_directory(logs_.path() / ".launches");
  std::filesystem::create_symlink("../elsewhere",
                                  logs_.path() / ".launches" / "0000000000000007-0");
  EXPECT_EQ(Join(7, 0).folder, logs_.path() / "runs" / "launch-0000000000000007-0");
  EXPECT_EQ(Join(7, 1).folder, logs_.path() / "runs" / "launch-0000000000000007-0");
}

}  // namespace
}  // namespace libprof
