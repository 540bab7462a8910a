#include "collector/run_folder.h"

#include <gmock/gmock.h>

#include "tests/unit/scratch_folder.h"

namespace libprof {
namespace {

class JoinRunTest : public testing::Test {
 protected:
  JoinedRun Join(uint64_t launch_id, uint32_t rank) {
    return JoinRun(logs_.path(), {.id = ++processes_,
                                  .launch_id = launch_id,
                                  .rank = rank,
                                  .world_size = 2,
                                  .command = {"/opt/my app"},
                                  .start_unix_ns = 1'700'000'000'000'000'000});
  }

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

TEST_F(JoinRunTest, ALinkCannotLeadOutOfTheLogDirectory) {
  std::filesystem::create_directory(logs_.path() / ".launches");
  std::filesystem::create_symlink("../elsewhere",
                                  logs_.path() / ".launches" / "0000000000000007-0");
  EXPECT_EQ(Join(7, 0).folder, logs_.path() / "runs" / "launch-0000000000000007-0");
  EXPECT_EQ(Join(7, 1).folder, logs_.path() / "runs" / "launch-0000000000000007-0");
}

}  // namespace
}  // namespace libprof
