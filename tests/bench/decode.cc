// Checks a run's frames and decodes its calls once, on one thread: the floor under any report.
//
//   decode FOLDER

#include <iostream>

#include "merge/read/load_run.h"
#include "merge/read/thread_reader.h"

int main(int argc, char** argv) try {
  constexpr size_t kBatchSlices = 128;
  if (argc != 2) throw std::invalid_argument("it takes a run's folder");
  const libprof::Run run = libprof::LoadRun({argv[1]});
  libprof::ReadContext context(run.catalog);
  libprof::SliceBatch batch;
  uint64_t slices = 0;
  for (const libprof::RankTrace& rank : run.ranks) {
    for (const libprof::ThreadTrace& thread : rank.threads) {
      for (libprof::ThreadReader reader(rank, thread, context); reader.Read(batch, kBatchSlices);)
        slices += batch.size;
    }
  }
  std::cout << slices << '\n';
  return 0;
} catch (const std::exception& error) {
  std::cerr << "decode: " << error.what() << '\n';
  return 1;
}
