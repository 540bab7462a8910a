#include "merge/match/numbered_ends.h"

#include <gtest/gtest.h>

#include <map>
#include <numeric>
#include <random>

namespace libprof {
namespace {

constexpr uint64_t kBatches = 60;
constexpr uint64_t kWidth = 300;

// One side's ends, numbered as the recorder does. Each has its message's number as its size.
std::vector<MessageEnd> Numbered(const std::vector<uint64_t>& messages) {
  std::map<int32_t, uint64_t> counters;
  std::vector<MessageEnd> ends;
  for (const uint64_t message : messages) {
    // Of a batch, the two halves have the same tags.
    const auto tag = static_cast<int32_t>(message / kWidth * 77 + message % (kWidth / 2) * 3);
    uint64_t& next =
        counters.try_emplace(CounterOf(tag), tag < kCountedTags ? 0 : kIsChecksum).first->second;
    ends.push_back({.channel = {.tag = tag}, .bytes = message, .number = next});
    next = NumberAfter(next, tag);
  }
  return ends;
}

TEST(NumberedEnds, PairsMessagesThatOvertakeEachOtherOnBothSidesOfGapsAndNoOthers) {
  std::vector<uint64_t> sent(kBatches * kWidth);
  std::iota(sent.begin(), sent.end(), 0);
  std::vector<uint64_t> received = sent;
  std::mt19937 random(1);  // NOLINT(cert-msc*)
  for (auto half = received.begin(); half != received.end(); half += kWidth / 2)
    std::shuffle(half, half + kWidth / 2, random);
  const std::vector<MessageEnd> sends = Numbered(sent);
  const std::vector<MessageEnd> receives = Numbered(received);

  std::vector<int> paired(sent.size());
  uint64_t unpaired = 0;
  NumberedEnds ends(
      [&](const MessageEnd& send, const MessageEnd& receive) {
        EXPECT_EQ(send.bytes, receive.bytes);
        ++paired.at(send.bytes);
      },
      [&](Side /*side*/, const MessageEnd& /*end*/) { ++unpaired; });
  uint64_t added = 0;
  const auto add = [&](Side side, const MessageEnd& end) {
    ends.Add(side, end, end.number.value_or(0));
    ++added;
  };
  for (uint64_t at = 0; at < sent.size(); ++at) {
    if (at < 3050 || at >= 7010) add(Side::kSend, sends[at]);
    if (at < 3500 || at >= 7777) add(Side::kReceive, receives[at]);
  }
  ends.Finish();

  EXPECT_EQ(unpaired + 2 * std::accumulate(paired.begin(), paired.end(), uint64_t{0}), added);
  for (uint64_t message = 0; message < sent.size(); ++message) {
    // Of the half batches that a gap touches, some are paired and some are not.
    if (message < 3000 || message >= 7800) {
      EXPECT_EQ(paired[message], 1) << message;
    }
  }
}

TEST(Numbers, AChecksumOfOneTagTellsItsCount) {
  uint64_t number = kIsChecksum;
  for (int i = 0; i < 1000; ++i) number = NumberAfter(number, 4711);
  EXPECT_EQ(CountOf(number, 4711), 1000U);
  EXPECT_EQ(CountOf(NumberAfter(number, 4711 + kSharedCounters), 4711), std::nullopt);
}

}  // namespace
}  // namespace libprof
