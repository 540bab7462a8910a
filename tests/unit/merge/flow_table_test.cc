#include "merge/write/flow_table.h"

#include <gtest/gtest.h>

#include "tests/unit/scratch_folder.h"

namespace libprof {
namespace {

TEST(FlowTable, KeepsFlowsSetInAnyOrderAndLeavesNoFile) {
  constexpr uint64_t kSteps = 5003;
  const ThreadTrace thread{.chunks = {{.frame = {.bytes = kSteps}}}};
  const libprof::Run run{.ranks = {{.threads = {thread, thread}}, {.threads = {thread}}}};
  const ScratchFolder folder;
  FlowTable flows(run, folder.path());
  for (uint64_t i = 0; i < kSteps; ++i) {
    const uint64_t step = i * 1237 % kSteps;
    flows.Set({0, 1, step}, {.id = step + 1, .flight_ns = 5});
    if (step % 2 == 0) flows.Set({1, 0, step}, {.id = 2 * step + 1});
  }
  for (uint64_t step = 0; step < kSteps; ++step) {
    ASSERT_EQ(flows.Get({0, 0, step}).id, 0U);
    ASSERT_EQ(flows.Get({0, 1, step}).id, step + 1);
    ASSERT_EQ(flows.Get({0, 1, step}).flight_ns, 5);
    ASSERT_EQ(flows.Get({1, 0, step}).id, step % 2 == 0 ? 2 * step + 1 : 0);
  }
  EXPECT_TRUE(std::filesystem::is_empty(folder.path()));
}

}  // namespace
}  // namespace libprof
