#include "merge/analyse/status/wait_graph.h"

#include <gtest/gtest.h>
#include <rapidcheck.h>

#include <algorithm>
#include <random>

namespace libprof {
namespace {

using Knots = std::vector<std::vector<uint32_t>>;

std::vector<Target> Singles(uint32_t ranks) {
  std::vector<Target> targets(ranks);
  for (uint32_t rank = 0; rank < ranks; ++rank) targets[rank].ranks = {rank};
  return targets;
}

TEST(WaitGraph, EachCycleIsAKnotAndThoseWhoWaitForItAreNotInIt) {
  EXPECT_EQ(
      FindKnots(7, Singles(7), {{0, {1}}, {1, {2}}, {2, {1}}, {3, {3}}, {4, {5}}, {6, {0, 5}}}),
      (Knots{{1, 2}, {3}}));
}

TEST(WaitGraph, OneHopeIsEnoughAndOneNeedIsNot) {
  EXPECT_EQ(FindKnots(3, Singles(3), {{0, {}, {1, 2}}, {1, {0}}}), Knots{});
  EXPECT_EQ(FindKnots(3, Singles(3), {{0, {1, 2}}, {1, {0}}}), (Knots{{0, 1}}));
}

TEST(WaitGraph, ARingOfAMillionRanks) {
  constexpr uint32_t kRanks = 1'000'000;
  std::vector<Waiter> waiters(kRanks);
  for (uint32_t rank = 0; rank < kRanks; ++rank) waiters[rank] = {rank, {(rank + 1) % kRanks}};
  const Knots knots = FindKnots(kRanks, Singles(kRanks), waiters);
  ASSERT_EQ(knots.size(), 1U);
  EXPECT_EQ(knots[0].size(), kRanks);
}

// By letting ranks go on, one at a time, until none can.
std::vector<bool> CanAct(size_t ranks, const std::vector<Target>& targets,
                         const std::vector<Waiter>& waiters) {
  std::vector<bool> acts(ranks, true);
  for (const Waiter& waiter : waiters) acts[waiter.rank] = false;
  const auto rank_acts = [&](uint32_t rank) -> bool { return acts[rank]; };
  const auto target_acts = [&](uint32_t id) {
    return targets[id].any ? std::ranges::any_of(targets[id].ranks, rank_acts)
                           : std::ranges::all_of(targets[id].ranks, rank_acts);
  };
  for (size_t pass = 0; pass < ranks; ++pass) {
    for (const Waiter& waiter : waiters) {
      if (waiter.needs_all.empty() ? std::ranges::any_of(waiter.needs_any, target_acts)
                                   : std::ranges::all_of(waiter.needs_all, target_acts)) {
        acts[waiter.rank] = true;
      }
    }
  }
  return acts;
}

TEST(WaitGraph, KnotsAreStuckAndAllThatIsStuck) {
  EXPECT_TRUE(rc::check([](uint64_t seed) {
    std::mt19937_64 random(seed);
    constexpr uint32_t kRanks = 8;
    const auto some = [&] {
      std::vector<uint32_t> ids(1 + random() % 2);
      for (uint32_t& id : ids) id = static_cast<uint32_t>(random() % kRanks);
      return ids;
    };
    std::vector<Target> targets(kRanks);
    for (Target& target : targets) target = {some(), random() % 4 == 0};
    std::vector<Waiter> waiters(2 * size_t{kRanks});
    for (Waiter& waiter : waiters) {
      waiter = {some()[0], random() % 4 == 0 ? std::vector<uint32_t>() : some(), some()};
    }

    const std::vector<bool> acts = CanAct(kRanks, targets, waiters);
    const Knots knots = FindKnots(kRanks, targets, waiters);
    RC_ASSERT(knots.empty() == (std::count(acts.begin(), acts.end(), false) == 0));
    for (const std::vector<uint32_t>& knot : knots) {
      // It stays stuck even if all other ranks go on.
      std::vector<Waiter> own = waiters;
      std::erase_if(own, [&](const Waiter& waiter) {
        return !std::ranges::binary_search(knot, waiter.rank);
      });
      const std::vector<bool> alone = CanAct(kRanks, targets, own);
      RC_ASSERT(!knot.empty());
      for (const uint32_t rank : knot) RC_ASSERT(!alone[rank]);
    }
  }));
}

}  // namespace
}  // namespace libprof
