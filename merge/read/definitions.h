#pragma once

#include <tsl/robin_map.h>

#include "merge/exec/executor.h"
#include "merge/read/activity_reader.h"
#include "merge/read/messages.h"

namespace libprof {

// What a chunk's own ids stand for in the Catalog.
struct ChunkDefinitions {
  std::vector<uint32_t> sites;  // 0 for an id that it does not define.
  tsl::robin_map<uint32_t, uint32_t> communicators;

  // Throws DecodeError.
  void Read(const pb::Chunk& chunk, const ProcessInfo& process, ReadContext& context);
};

// The totals of the calls that a rank dropped, each with its site.
std::vector<std::pair<uint32_t, Total>> DroppedCalls(const RankTrace& rank, ReadContext& context);
// One activity for all that were added up under a key, with what that tells of its shape and names.
RunActivity ActivityOfDropped(const TotalKey& key, ReadContext& context);
// The text under which some work on a GPU counts as a location.
uint32_t NameOfLocation(const RunActivity& work, ReadContext& context);

// Fills the run's catalog and its tracks, and what each rank names of them. What is damaged is left
// for the analysis to find.
void ReadDefinitions(Run& run, Executor& executor = Executor::Serial());

}  // namespace libprof
