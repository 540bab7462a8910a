#include "merge/base/formatter.h"

#include <gtest/gtest.h>

#include <vector>

#include "merge/report/text_table.h"
#include "merge/symbols/source.h"

namespace libprof {
namespace {

TEST(Formatter, Counts) {
  EXPECT_EQ(Count(999), "999");
  EXPECT_EQ(Count(1234567), "1,234,567");
  EXPECT_EQ(Count(1, "rank"), "1 rank");
  EXPECT_EQ(Count(0, "rank"), "0 ranks");
}

TEST(Formatter, QuantitiesKeepThreeDigits) {
  EXPECT_EQ(Duration(0), "0 ns");
  EXPECT_EQ(Duration(12'345), "12.3 us");
  EXPECT_EQ(Duration(999'900), "1.00 ms");
  EXPECT_EQ(Duration(7'200'000'000'000), "7200 s");
  EXPECT_EQ(Size(1023), "1023 B");
  EXPECT_EQ(Size(3 << 19), "1.50 MiB");
}

TEST(Formatter, FunctionsLoseTheirParametersAndReturnTypes) {
  const auto shown = [](const char* function) { return Source{.function = function}.Function(); };
  EXPECT_EQ(shown("Comm::exchange(int (*) [2]) const"), "Comm::exchange");
  EXPECT_EQ(shown("unsigned long dd::Send<std::pair<int, int> >(int)"),
            "dd::Send<std::pair<int, int> >");
  EXPECT_EQ(shown("(anonymous namespace)::Step()"), "(anonymous namespace)::Step");
  EXPECT_EQ(shown("<module>"), "<module>");
}

TEST(Formatter, RanksFoldIntoRanges) {
  EXPECT_EQ(Ranks(std::vector<uint32_t>{3}), "rank 3");
  EXPECT_EQ(Ranks(std::vector<uint32_t>{0, 1, 2, 7}), "ranks 0-2, 7");
  std::vector<uint32_t> even;
  for (uint32_t rank = 0; rank < 40; rank += 2) even.push_back(rank);
  EXPECT_EQ(Ranks(even), "ranks 0, 2, 4, 6, 8, 10, 12, 14, 16, 18, 20, 22 and 8 more");
}

TEST(TextTable, AlignsByColumnsOfTheTerminal) {
  TextTable table("<>", {"name", "n"});
  table.AddRow({"\u8a08\u7b97", "1"});  // Two wide characters.
  table.AddRow({"e\u0301", "2"});       // One letter, and its accent.
  EXPECT_EQ(table.Render(), "  name  n\n  \u8a08\u7b97  1\n  e\u0301     2\n");
}

}  // namespace
}  // namespace libprof
