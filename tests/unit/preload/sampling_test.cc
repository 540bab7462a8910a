#include <execinfo.h>
#include <gmock/gmock.h>
#include <gtest/gtest.h>
#include <ucontext.h>

#include <csignal>

#include "preload/sampling/pace.h"
#include "preload/sampling/time_balance.h"
#include "preload/sampling/unwinder.h"

namespace libprof::sampling {
namespace {

constexpr int64_t kMs = 1'000'000;

#if defined(__x86_64__)
struct Unwound {
  std::vector<uintptr_t> ours;
  std::vector<uintptr_t> compilers;
} unwound;

// Both from the caller of this function outwards.
[[gnu::noinline]] void UnwindHere(bool knows_frame_pointer) {
  ucontext_t context;
  getcontext(&context);
  StackView view;
  view.registers.Set(kStackPointer, context.uc_mcontext.gregs[REG_RSP]);
  view.registers.Set(kProgramCounter, context.uc_mcontext.gregs[REG_RIP]);
  if (knows_frame_pointer) view.registers.Set(kFramePointer, context.uc_mcontext.gregs[REG_RBP]);
  Unwinder().Unwind(view, unwound.ours);
  unwound.ours.erase(unwound.ours.begin());

  std::array<void*, 128> frames{};
  const std::span all(frames.data(), backtrace(frames.data(), frames.size()));
  unwound.compilers.clear();
  for (auto frame = std::ranges::find(all, __builtin_return_address(0)); frame != all.end();
       ++frame)
    unwound.compilers.push_back(reinterpret_cast<uintptr_t>(*frame));
}

// Its frame is found by an expression.
[[gnu::noinline]] void FromRealignedFrame(size_t bytes) {
  alignas(64) volatile char aligned = 0;
  static_cast<volatile char*>(alloca(bytes))[0] = aligned;
  UnwindHere(true);
}

TEST(Unwinder, AgreesWithTheCompilersThroughLibrariesAndRealignedFrames) {
  std::array<int, 2> values{};
  qsort(values.data(), values.size(), sizeof values[0], [](const void*, const void*) {
    FromRealignedFrame(100);
    return 0;
  });
  EXPECT_GT(unwound.ours.size(), 8);
  EXPECT_EQ(unwound.ours, unwound.compilers);
}

TEST(Unwinder, FindsAFramePointerThatTheKernelDoesNotTell) {
  UnwindHere(false);
  EXPECT_EQ(unwound.ours, unwound.compilers);
}

TEST(Unwinder, PassesThroughASignalsFrame) {
  const auto before =
      std::signal(SIGUSR1, [](int) { UnwindHere(true); });  // NOLINT(bugprone-signal-handler)
  std::raise(SIGUSR1);
  std::signal(SIGUSR1, before);
  ASSERT_EQ(unwound.ours.size(), unwound.compilers.size());
  // The instruction that was broken into has 1 added.
  --unwound.ours[3];
  EXPECT_EQ(unwound.ours, unwound.compilers);
}
#endif

TEST(Unwinder, EndsAtAStackThatCannotBeRead) {
  StackView view;
  view.registers.Set(kStackPointer, 8);
  view.registers.Set(kFramePointer, 8);
  view.registers.Set(kProgramCounter, 1);
  std::vector<uintptr_t> addresses;
  Unwinder().Unwind(view, addresses);
  EXPECT_THAT(addresses, testing::ElementsAre(2));
}

TEST(TimeBalance, HoldsASamplerThatSeesAStateTooOftenToTheKernelsCount) {
  TimeBalance blocked;
  int64_t paid_ns = 0;
  for (int tick = 0; tick < 1000; ++tick) {
    blocked.Count(2 * kMs);
    paid_ns += blocked.Pay(10 * kMs, 30 * kMs);
  }
  EXPECT_NEAR(static_cast<double>(paid_ns), 2000 * kMs, 30 * kMs);
}

TEST(TimeBalance, PutsLittleOfAStopDownToRunning) {
  TimeBalance running;
  running.Count(5 * kMs);
  EXPECT_EQ(running.Pay(60'000 * kMs, 30 * kMs), 35 * kMs);
}

TEST(Pace, AnHourHasFiveTimesTheTicksOfAMinuteAndCostlyTicksAreFewer) {
  const auto ticks_in = [](int64_t span_ns) {
    int ticks = 0;
    for (int64_t age_ns = 0; age_ns < span_ns; age_ns += PeriodNs(100, age_ns, 0)) ++ticks;
    return ticks;
  };
  EXPECT_EQ(ticks_in(60'000 * kMs), 6000);
  EXPECT_NEAR(ticks_in(3'600'000 * kMs), 30566, 5);
  EXPECT_EQ(PeriodNs(100, 0, 450'000), 100 * kMs);
  EXPECT_EQ(PeriodNs(100, 1'000'000'000 * kMs, 0), 1000 * kMs);
}

}  // namespace
}  // namespace libprof::sampling
