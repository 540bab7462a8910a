// All that may use a TraceFile at once does so. The `threads` preset runs this under the thread
// sanitizer.

#include <gtest/gtest.h>

#include <latch>
#include <thread>

#include "collector/activity_recorder.h"
#include "collector/call_recorder.h"
#include "collector/clock.h"
#include "collector/process_trace.h"
#include "collector/watcher.h"
#include "merge/read/load_run.h"
#include "merge/read/thread_reader.h"
#include "tests/unit/scratch_folder.h"

namespace libprof {
namespace {

constexpr Function kSend("MPI_Send");
constexpr uint64_t kThreads = 4;
constexpr uint64_t kCalls = 60'000;

void Record(CallRecorder& calls, ActivityRecorder& ranges, ChannelCounter& counter) {
  const ShapeKey key{.function = &kSend, .kind = ShapeKey::Kind(0, Action::kSend, 0)};
  for (uint64_t i = 0; i < kCalls; ++i) {
    Call call{&kSend, 0, 0, 0, 0, 1};
    calls.Enter(call, {}, Clock::Now<>);
    call.end_ticks = Clock::End(call.begin_ticks);
    calls.BeginCall(call);
    const ShapeId* shape = calls.FindShape(key);
    calls.AddCall(call,
                  shape != nullptr ? *shape : calls.DefineShape(key, {0, 0, &counter}, [] {}));
    calls.AddNumber(counter, 1);
    calls.Commit(call);
    ranges.Add({.numbers = {.kind = ActivityKind::kRange}, .name = "step"},
               {call.begin_ticks, 1, i});
  }
}

TEST(Concurrency, ThreadsTheWatcherAMoveAndTheEndLoseNothing) {
  const ScratchFolder folder;
  ProcessInfo process = DescribeProcess();
  process.world_size = 1;
  process.mpi_abi = "test";
  process.size_limit = uint64_t{1} << 20;
  // The watcher outlives the test.
  static TraceFile& file = *new TraceFile(
      folder.path() / "rank-0.process-1", process,
      {.buffer_folder = folder.path() / "local", .flush_ns = 1, .stop_ns = Window::kNever - 1});
  static Monitor* const monitor = Monitor::Start(file, process.id);
  StartWatcher(
      file, monitor, [] {}, [] {});

  ChannelCounter counter;
  std::latch recorded(kThreads);
  std::latch finished(1);
  std::vector<std::jthread> threads;
  threads.reserve(kThreads);
  for (uint64_t thread = 0; thread < kThreads; ++thread) {
    threads.emplace_back([&, stays = thread % 2 == 0] {
      auto calls = std::make_unique<CallRecorder>(file, Clock::Now(), true, nullptr);
      ActivityRecorder ranges(file, ActivityRecorder::Source::kThread);
      Record(*calls, ranges, counter);
      if (!stays) calls.reset();
      recorded.count_down();
      finished.wait();
      // As a thread may that is still running at exit. It is discarded.
      if (stays) Record(*calls, ranges, counter);
    });
  }
  file.MoveTo(folder.path() / "rank-0", process);
  monitor->MoveTo(file.stem());
  while (!recorded.try_wait()) file.Flush();
  file.Finish(FrameKind::kChunk);
  file.Finish(FrameKind::kActivities);
  finished.count_down();
  ReadingFiles readings = monitor->Finish();
  file.NoteExitReason(Heartbeat::ExitReason::kExited, 0);
  file.Consolidate(std::move(readings));
  threads.clear();

  const libprof::Run run = LoadRun({folder.path()});
  const RankTrace& rank = run.ranks.at(0);
  ASSERT_TRUE(rank.finished && rank.dropped);
  EXPECT_EQ(rank.lost_calls + rank.activities.lost, 0);
  ReadContext context(run.catalog);
  uint64_t calls = rank.dropped->calls;
  for (const ThreadTrace& thread : rank.threads) {
    for (SliceReader reader(rank, thread, context); reader.Next();) ++calls;
  }
  uint64_t ranges = rank.dropped->activities;
  for (const ActivitiesEntry& frame : rank.activities.frames) ranges += frame.records;
  EXPECT_EQ(calls, kThreads * kCalls);
  EXPECT_EQ(ranges, kThreads * kCalls);
}

}  // namespace
}  // namespace libprof
