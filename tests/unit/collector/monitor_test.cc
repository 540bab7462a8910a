#include "collector/monitor.h"

#include <gmock/gmock.h>

#include <fstream>

#include "collector/proc_stat.h"
#include "tests/unit/scratch_folder.h"

namespace libprof {
namespace {

using testing::FieldsAre;

// The limit, the use and the kills that are found among these files.
std::tuple<uint64_t, uint64_t, uint64_t> ReadGroup(
    std::string_view membership, const std::map<std::string, std::string>& files) {
  const ScratchFolder root;
  for (const auto& [name, text] : files) {
    std::filesystem::create_directories((root.path() / name).parent_path());
    std::ofstream(root.path() / name) << text;
  }
  MemoryGroup group(membership, root.path(), 1'000'000);
  UsageReading reading;
  KernelFile::Buffer buffer;
  group.Read(reading, buffer);
  return {group.limit(), reading.group_used, reading.group_kills};
}

TEST(MemoryGroup, IsTheTightestAboveTheProcess) {
  EXPECT_THAT(ReadGroup("0::/job/step/task\n",
                        {{"job/memory.max", "9000\n"},
                         {"job/step/memory.max", "5000\n"},
                         {"job/step/memory.current", "4000\n"},
                         {"job/step/memory.stat", "anon 1\ninactive_file 300\nactive_file 200\n"},
                         {"job/step/memory.events", "oom 7\noom_kill 2\n"},
                         {"job/step/task/memory.max", "max\n"}}),
              FieldsAre(5000, 3500, 2));
}

TEST(MemoryGroup, OfVersion1InAContainerIsAtTheTop) {
  EXPECT_THAT(ReadGroup("5:cpu:/\n4:memory:/docker/abc\n0::/\n",
                        {{"memory/memory.limit_in_bytes", "5000\n"},
                         {"memory/memory.usage_in_bytes", "4000\n"},
                         {"memory/memory.stat",
                          "active_file 9\ntotal_inactive_file 30\ntotal_active_file 20\n"},
                         {"memory/memory.oom_control", "oom_kill_disable 0\noom_kill 1\n"}}),
              FieldsAre(5000, 3950, 1));
}

TEST(MemoryGroup, OfVersion1CountsTheKillsOfEveryTaskBelowItsLimit) {
  EXPECT_THAT(ReadGroup("4:memory:/job/step/task_0\n",
                        {{"memory/job/memory.limit_in_bytes", "5000\n"},
                         {"memory/job/memory.usage_in_bytes", "4000\n"},
                         {"memory/job/memory.oom_control", "oom_kill 0\n"},
                         {"memory/job/step/task_0/memory.oom_control", "oom_kill 0\n"},
                         {"memory/job/step/task_1/memory.oom_control", "oom_kill 1\n"},
                         {"memory/job/step/task_2/memory.oom_control", "oom_kill 2\n"},
                         {"memory/other_job/memory.oom_control", "oom_kill 8\n"}}),
              FieldsAre(5000, 4000, 3));
}

TEST(MemoryGroup, WithNoLimitHasNoReading) {
  EXPECT_THAT(
      ReadGroup("4:memory:/\n", {{"memory/memory.limit_in_bytes", "9223372036854771712\n"}}),
      FieldsAre(kNoReading, kNoReading, kNoReading));
  EXPECT_THAT(ReadGroup("", {}), FieldsAre(kNoReading, kNoReading, kNoReading));
}

TEST(ProcStat, FindsTheFieldsAfterANameWithSpacesAndBrackets) {
  const std::string_view text =
      "77 (a) b (c) Z 4 5 6 0 -1 4194368 10 11 12 13 14 15 16 17 -2 -19 20 0 22 23\n";
  const ProcStat stat = ParseProcStat(text).value_or(ProcStat());
  EXPECT_EQ(std::tuple(stat.state, stat.parent, stat.is_forked), std::tuple('Z', 4, true));
  EXPECT_EQ(std::tuple(stat.minor_faults, stat.reaped_minor_faults, stat.major_faults,
                       stat.reaped_major_faults, stat.threads, stat.start_ticks),
            std::tuple(10U, 11U, 12U, 13U, 20U, 22U));
  EXPECT_EQ(stat.cpu_ns, 29 * KernelTickNs());
  EXPECT_EQ(stat.reaped_cpu_ns, 33 * KernelTickNs());
  EXPECT_FALSE(ParseProcStat(text.substr(0, text.find("22"))));
  EXPECT_FALSE(ParseProcStat(""));
}

TEST(ReadingFilter, KeepsFewOfTenDaysAndStillEachNewPeak) {
  ReadingFilter filter;
  uint64_t kept = 0;
  for (uint64_t at = 0; at < 8'640'000; ++at) {
    kept += filter.Keeps({.resident = 1'000'000 + at % 1000}) ? 1 : 0;
    if (at < ReadingFilter::kReadingsPerRate) {
      ASSERT_EQ(kept, at + 1);
    }
  }
  EXPECT_LT(kept, 50'000);
  for (uint64_t size = 1'100'000; size < 2'000'000; size += 100'000) {
    EXPECT_TRUE(filter.Keeps({.resident = size}));
  }
}

}  // namespace
}  // namespace libprof
