#include "merge/base/file.h"

#include <gtest/gtest.h>

#include <atomic>
#include <thread>

#include "merge/base/error.h"
#include "tests/unit/scratch_folder.h"

namespace libprof {
namespace {

// Each of them first clears the folder of stale temporaries.
TEST(File, WritersInOneFolderDoNotRemoveEachOthersFiles) {
  const ScratchFolder folder;
  std::atomic<int> failures = 0;
  std::vector<std::jthread> writers;
  for (const char* name : {"a", "b", "c", "d"}) {
    writers.emplace_back([&, name] {
      for (int turn = 0; turn < 2000; ++turn) {
        try {
          WriteFile(folder.path() / name, name, "");
        } catch (const Error&) {
          ++failures;
        }
      }
    });
  }
  writers.clear();
  EXPECT_EQ(failures, 0);
  EXPECT_EQ(std::distance(std::filesystem::directory_iterator(folder.path()), {}), 4);
}

}  // namespace
}  // namespace libprof
