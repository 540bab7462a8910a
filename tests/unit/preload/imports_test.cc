#include "preload/imports.h"

#include <gtest/gtest.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <array>
#include <thread>

namespace libprof {

// The loader fills in this class's table of virtual functions and then makes its page read-only, as
// it does with a module's imports. The functions are never called.
struct TwoVirtuals {
  virtual void First() {}
  virtual void Second() {}
};

namespace {

TEST(Imports, TwoThreadsRewriteOneReadOnlyPageAtOnce) {
  const TwoVirtuals object;
  void* const* table = *reinterpret_cast<void* const* const volatile*>(&object);
  const dl_phdr_info module = ModuleHolding(table).value_or(dl_phdr_info{});
  std::array<char, 2> targets{};
  const auto rewrite = [&](void* const* slot) {
    for (size_t round = 0; round < 20'000; ++round) StorePointer(module, slot, &targets[round % 2]);
  };
  std::thread other(rewrite, table);
  rewrite(table + 1);
  other.join();
  EXPECT_EQ(table[0], &targets[1]);
  EXPECT_EQ(table[1], &targets[1]);
  EXPECT_EQ(syscall(SYS_getrandom, table, 1L, 0L), -1) << "the page is writable";
}

}  // namespace
}  // namespace libprof
