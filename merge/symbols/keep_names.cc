#include "merge/symbols/keep_names.h"

#include "merge/read/definitions.h"
#include "merge/read/locate.h"
#include "merge/read/rank_index.h"
#include "merge/symbols/source_names.h"

namespace libprof {

void KeepNames(const std::filesystem::path& run_folder) {
  constexpr size_t kMaxTraces = 8;
  constexpr uint64_t kLastBytes = uint64_t{512} << 10;
  const std::vector<std::filesystem::path> traces = TraceFiles(run_folder);
  Run run{.folder = run_folder};
  for (size_t at = 0; at < traces.size(); at += (traces.size() - 1) / kMaxTraces + 1) {
    if (auto trace = IndexRank(traces[at], kLastBytes, run.warnings))
      run.ranks.push_back(std::move(*trace));
  }
  ReadDefinitions(run);
  SourceNames names(run);
  for (const Catalog::Stack& stack : run.catalog.stacks()) {
    for (const Catalog::Address& address : stack.addresses) names.At(stack, address);
  }
  // What is amiss is for the commands that read the run to tell.
  names.Finish(run.warnings);
}

}  // namespace libprof
