#include "proto/text.h"

#include <gtest/gtest.h>

namespace libprof {
namespace {

TEST(Printable, KeepsTextAndEscapesTheRest) {
  EXPECT_EQ(Printable("nœud-1 <b> 計算 🙂"), "nœud-1 <b> 計算 🙂");
  EXPECT_EQ(Printable("a\x1b[2J\n"), R"(a\x1b[2J\x0a)");
  EXPECT_EQ(Printable("\xc2\x9b"), R"(\xc2\x9b)");  // A control character beyond ASCII.
  EXPECT_EQ(Printable("\xff\xe2\x82"), R"(\xff\xe2\x82)");
  EXPECT_EQ(Printable("\xe0\x80\xaf\xed\xa0\x80"), R"(\xe0\x80\xaf\xed\xa0\x80)");
}

TEST(ShellWord, QuotesOnlyWhereAShellNeedsIt) {
  EXPECT_EQ(ShellWord("runs/a-1.b"), "runs/a-1.b");
  EXPECT_EQ(ShellWord(""), "''");
  EXPECT_EQ(ShellWord("a b;$(c)"), "'a b;$(c)'");
  EXPECT_EQ(ShellWord("it's"), R"('it'\''s')");
  EXPECT_EQ(ShellWord("a\\'\n"), R"($'a\\\'\x0a')");
}

}  // namespace
}  // namespace libprof
