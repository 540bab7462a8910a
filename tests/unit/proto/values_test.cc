#include "proto/values.h"

#include <gtest/gtest.h>

namespace libprof {
namespace {

TEST(Values, Sizes) {
  EXPECT_EQ(ParseBytes("4096"), 4096U);
  EXPECT_EQ(ParseBytes("12B"), 12U);
  EXPECT_EQ(ParseBytes("1.5k"), 1536U);
  for (const char* text : {"2M", "2m", "2MB", "2 MiB"})
    EXPECT_EQ(ParseBytes(text), 2U << 20) << text;
  EXPECT_EQ(ParseBytes("3T"), uint64_t{3} << 40);
  for (const char* text : {"", "M", "-1M", "1X", "1iB", "1MM", "nan", "inf", "1e30G"}) {
    EXPECT_EQ(ParseBytes(text), std::nullopt) << text;
  }
}

TEST(Values, Times) {
  EXPECT_EQ(ParseNs("1.5"), 1'500'000'000);
  EXPECT_EQ(ParseNs("250ms"), 250'000'000);
  EXPECT_EQ(ParseNs("2m"), ParseNs("120s"));
  EXPECT_EQ(ParseNs("1d"), ParseNs("24h"));
  for (const char* text : {"", "s", "-1", "1:30", "1 week", "nan", "1e12"}) {
    EXPECT_EQ(ParseNs(text), std::nullopt) << text;
  }
}

TEST(Values, RankLists) {
  const RankList list = RankList::Parse("8, 2-5,0-3,4294967295").value_or(RankList());
  std::string members;
  for (uint32_t rank = 0; rank < 10; ++rank) members += list.Has(rank) ? 'x' : '.';
  EXPECT_EQ(members, "xxxxxx..x.");
  EXPECT_EQ(list.CountBelow(5), 5U);
  EXPECT_EQ(list.CountBelow(100), 7U);
  EXPECT_EQ(RankList().CountBelow(9), 9U);
  for (const char* text : {"", "1,", "3-1", "-1", "1-", "0..3", "4294967296"}) {
    EXPECT_FALSE(RankList::Parse(text)) << text;
  }
}

}  // namespace
}  // namespace libprof
