// Leaks and deaths by memory, on constructed readings.

#include "merge/analyse/memory/memory.h"

#include <gmock/gmock.h>

#include <cmath>
#include <functional>
#include <random>

#include "merge/analyse/memory/allocations.h"
#include "merge/report/diagnostics.h"
#include "merge/report/memory.h"

namespace libprof {
namespace {

constexpr double kMib = 1 << 20;

// `mib` takes the part of the run that has passed.
Growth GrowthOf(int readings, double seconds, const std::function<double(double)>& mib,
                double steps_end = 0) {
  std::vector<Level> levels;
  for (int at = 0; at <= readings; ++at) {
    const double part = static_cast<double>(at) / readings;
    levels.push_back({static_cast<int64_t>(part * seconds * 1e9), kMib * (1000 + mib(part))});
  }
  Steps steps;
  if (steps_end > 0)
    steps.series_spans.emplace_back().end_ns = static_cast<int64_t>(steps_end * seconds * 1e9);
  return MeasureGrowth(levels, steps);
}

// A minute of a rank of 700 MiB. The functions take the part of it that has passed.
RankMemory RankWithChildren(const std::function<double(double)>& more_mib,
                            const std::function<double(double)>& children_mib) {
  Usage usage;
  for (int64_t at = 0; at <= 600; ++at) {
    const double part = static_cast<double>(at) / 600;
    const auto resident = static_cast<uint64_t>(kMib * (700 + more_mib(part)));
    const auto held = static_cast<uint64_t>(kMib * children_mib(part));
    usage.readings.push_back({{.resident = resident,
                               .peak_resident = resident,
                               .children = held != 0 ? 1U : 0U,
                               .children_bytes = held,
                               .children_cpu_ns = 0},
                              at * 100'000'000});
  }
  return MeasureMemory(usage, {.state = RankState::kFinished}, false, 16);
}

TEST(Growth, TheDriftOfALargeProcessIsNoLeak) {
  for (const double mib : {5, 50}) {
    const auto rise = [&](double part) { return 30 + mib * part; };
    const RankMemory rank = RankWithChildren(rise, rise);
    EXPECT_EQ(rank.growth.is_leak, mib == 50);
    EXPECT_EQ(rank.children.growth.is_leak, mib == 50);
  }
}

TEST(Growth, ChildrenAreJudgedWhileTheyLiveUnlessThatIsBrief) {
  const auto leaks_until = [](double end) {
    return RankWithChildren([](double /*part*/) { return 0; },
                            [&](double part) { return part < end ? 30 + 900 * part : 0; })
        .children.growth.is_leak;
  };
  EXPECT_TRUE(leaks_until(0.55));
  EXPECT_FALSE(leaks_until(0.2));
}

TEST(Growth, ALeakIsFoundAtAnyLengthAndInterval) {
  for (const int readings : {30, 1000, 100'000}) {
    for (const double seconds : {4.0, 1e4, 1e6}) {
      const Growth growth = GrowthOf(readings, seconds, [](double part) { return 20 * part; });
      EXPECT_TRUE(growth.is_leak);
      EXPECT_NEAR(growth.bytes_per_s * seconds / kMib, 20, 0.01);
    }
  }
}

TEST(Growth, ASlowLeakIsFoundUnderALargeSawtoothAndNoise) {
  std::mt19937 random(1);
  const Growth growth = GrowthOf(100'000, 1e4, [&](double part) {
    return 50 * part + 500 * std::fmod(part * 97, 1) + std::uniform_real_distribution<>()(random);
  });
  EXPECT_TRUE(growth.is_leak);
  EXPECT_NEAR(growth.bytes_per_s * 1e4 / kMib, 50, 5);
}

TEST(Growth, OtherShapesAreNoLeaks) {
  for (const double when : {0.1, 0.3, 0.5, 0.75}) {
    const std::vector<std::function<double(double)>> shapes{
        [=](double part) { return part > when ? 500 : 0; },
        [=](double part) { return 500 * std::min(part, when); },
        [=](double part) { return 500 * std::fmod(part, when); },
        [=](double part) { return 500 * (1 - std::exp(-8 * part / (when + 0.5))); },
        [=](double part) { return when * part; }};
    for (size_t shape = 0; shape < shapes.size(); ++shape) {
      EXPECT_FALSE(GrowthOf(1000, 100, shapes[shape]).is_leak) << shape << " at " << when;
    }
  }
}

TEST(Growth, ALeakIsFoundBeforeATeardown) {
  const auto freed_at = [](double when) {
    return [=](double part) { return part <= when ? 2000 * part : 0; };
  };
  const auto kept = [](double part) { return 2000 * std::min(part, 0.7); };
  for (const Growth& growth :
       {GrowthOf(1000, 100, freed_at(0.95)), GrowthOf(1000, 100, freed_at(0.7)),
        GrowthOf(1000, 100, freed_at(0.2), 0.2), GrowthOf(1000, 100, kept, 0.7)}) {
    EXPECT_TRUE(growth.is_leak);
    EXPECT_NEAR(growth.bytes_per_s / kMib, 20, 0.01);
  }
  EXPECT_FALSE(GrowthOf(1000, 100, freed_at(0.2), 1).is_leak);
}

TEST(Growth, ATeardownMakesNoLeakOfARampOrASaw) {
  const auto ramp = [](double part) { return part < 0.8 ? 500 * std::min(part, 0.3) : 0; };
  const auto saw = [](double part) { return part < 0.8 ? 500 * std::fmod(part, 0.27) : 0; };
  for (const double steps_end : {0.0, 0.3, 0.8}) {
    EXPECT_FALSE(GrowthOf(1000, 100, ramp, steps_end).is_leak) << steps_end;
    EXPECT_FALSE(GrowthOf(1000, 100, saw, steps_end).is_leak) << steps_end;
  }
  EXPECT_NEAR(GrowthOf(1000, 100, ramp).bytes_per_s / kMib, 0, 1);
}

TEST(Growth, NeedsThreeSecondsAndSomeReadings) {
  const auto steady = [](double part) { return 100 * part; };
  EXPECT_THAT(Explain(GrowthOf(1000, 2.9, steady).unavailable), testing::HasSubstr("3 s"));
  EXPECT_THAT(Explain(GrowthOf(5, 100, steady).unavailable), testing::HasSubstr("too few"));
}

TEST(Series, AStretchBetweenReadingsHasNoPeakUnlessTheSeriesIsExact) {
  for (const bool is_exact : {false, true}) {
    Series series(is_exact);
    series.Add({0, 100});
    series.Add({100, 300});
    const Series::Stretch stretch = series.Over(25, 75);
    EXPECT_EQ(std::tuple(stretch.Mean(), stretch.change), std::tuple(200, 100));
    EXPECT_EQ(stretch.highest.value_or(Level{}).bytes, is_exact ? 250 : 0);
  }
}

TEST(Series, ThinningKeepsThePeakAndTheFloor) {
  constexpr int64_t kJumps = 400'000;
  Series series(/*is_exact=*/true);
  for (int64_t at = 0; at < kJumps; ++at) {
    const double scratch = at == 1235 ? 1e12 : static_cast<double>(at % 2) * 1e9;
    series.Jump({at * 100'000, 100 * static_cast<double>(at) + scratch});
  }
  EXPECT_LT(series.levels().size(), kJumps);
  EXPECT_EQ(series.Whole().highest.value_or(Level{}).at_ns, 123'500'000);
  const Growth growth = MeasureGrowth(series.Outline(512, /*lows=*/true));
  EXPECT_TRUE(growth.is_leak);
  EXPECT_NEAR(growth.bytes_per_s, 1e6, 1e4);
}

TEST(Allocations, GetTheirSitesWhicheverComesFirstAndLeaveOutTheHosts) {
  const auto record = [](ActivityKind kind, uint64_t address,
                         MemoryKind memory = MemoryKind::kDevice) {
    return RunActivity{.shape = {.kind = kind, .to_memory = memory, .bytes = 10},
                       .value = address,
                       .stack = static_cast<uint32_t>(address)};
  };
  using enum ActivityKind;
  Allocations allocations;
  for (const RunActivity& activity :
       {record(kAllocationCall, 1), record(kAllocation, 1), record(kAllocation, 2),
        record(kAllocationCall, 2), record(kAllocation, 3, MemoryKind::kPinned),
        record(kRelease, 4)}) {
    allocations.Add(activity);
  }
  EXPECT_EQ(allocations.bytes(), 20);
  EXPECT_EQ(std::tuple(allocations.by_stack().at(1).bytes, allocations.by_stack().at(2).bytes),
            std::tuple(10, 10));
}

// The cgroup allows 1,000 bytes, and the process is all that is in it.
OutOfMemory FindingOn(const std::vector<uint64_t>& sizes, RankState state, bool counted = false) {
  Usage usage{.header = {.host_total = 1'000'000, .group_limit = 1000}};
  for (const uint64_t size : sizes) {
    usage.readings.push_back(
        {{.resident = size, .peak_resident = size, .group_used = size, .host_available = 900'000},
         std::ssize(usage.readings)});
  }
  return MeasureMemory(usage, {.state = state}, counted, 16).out_of_memory;
}

TEST(OutOfMemory, IsAsSureAsItsEvidence) {
  EXPECT_EQ(FindingOn({980, 990}, RankState::kDied, true), OutOfMemory::kCertainly);
  EXPECT_EQ(FindingOn({980, 990}, RankState::kDied), OutOfMemory::kProbably);
  EXPECT_EQ(FindingOn({400, 700}, RankState::kDied), OutOfMemory::kProbably);
  EXPECT_EQ(FindingOn({900, 900}, RankState::kDied), OutOfMemory::kPossibly);
  EXPECT_EQ(FindingOn({990, 990}, RankState::kAborted), OutOfMemory::kPossibly);
  EXPECT_EQ(FindingOn({990, 500}, RankState::kDied, true), OutOfMemory::kNo);
  EXPECT_EQ(FindingOn({990, 990}, RankState::kRunning), OutOfMemory::kNo);
  EXPECT_EQ(FindingOn({990, 990}, RankState::kFinished), OutOfMemory::kNo);
}

TEST(LeakFinding, NamesTheFastestOfRanksThatGrowUnevenly) {
  libprof::Run run;
  Memory memory;
  for (const uint32_t rank : {0U, 1U}) {
    run.ranks.emplace_back().process.rank = rank;
    memory.devices.emplace_back();
    Growth& growth = memory.ranks.emplace_back().growth;
    growth.is_leak = true;
    growth.bytes_per_s = rank == 1 ? 16e6 : 3e5;
  }
  EXPECT_THAT(MemoryFindings(run, memory).at(0).text, testing::HasSubstr("Rank 1 grows fastest"));
}

TEST(SpanMeter, CountsTheRanksThatWereNotReadInAShortStep) {
  Steps steps;
  steps.series.resize(2);
  steps.series_spans = {{.begin_ns = 40, .end_ns = 60}, {.begin_ns = 60, .end_ns = 80}};
  RankSeries large;
  RankSeries small;
  for (const int64_t ns : {0, 100}) {
    large.host.Add({ns, 400});
    large.host_headroom.Add({ns, 600});
  }
  for (const int64_t ns : {0, 50, 100}) {
    small.host.Add({ns, 10});
    small.host_headroom.Add({ns, 990});
  }
  SpanMeter meter(steps);
  meter.Add(0, RankSpans(large, {}, steps));
  meter.Add(1, RankSpans(small, {}, steps));

  const std::vector<SpanMemory> measured = meter.EachStep();
  const SpanLevels& first = measured.at(0).host;
  EXPECT_EQ(first.peak.value_or(Level{}).bytes, 400);
  EXPECT_EQ(first.peak_rank, 0U);
  EXPECT_EQ(first.Mean(), 205);
  EXPECT_EQ(first.headroom, 600);
  EXPECT_FALSE(measured.at(1).host.peak);
}

}  // namespace
}  // namespace libprof
