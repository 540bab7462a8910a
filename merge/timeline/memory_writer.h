#pragma once

#include "merge/analyse/memory/allocations.h"
#include "merge/analyse/memory/gpus.h"
#include "merge/model/selection.h"
#include "merge/timeline/folded_block.h"
#include "merge/timeline/sink.h"

namespace libprof {

// Adds counter tracks, and the events that fill XProf's memory profile: of each rank's allocations
// on GPUs or, in a run with none, of its resident memory.
class MemoryWriter {
 public:
  // How many points each track of a timeline with that many ranks has.
  static size_t PointsFor(size_t ranks, const Detail& detail);

  MemoryWriter(const Run& run, const std::vector<GpuUse>& gpus, const Selection& selection,
               size_t points, int64_t fold_ns, SourceNames& names, TimelinePlane& host);

  // Each chosen rank's activities, and then its end.
  void Write(const RankTrace& rank, const RunActivity& activity);
  void FinishRank(const RankTrace& rank);
  // The counters of the GPUs that those ranks use, which are ascending indices into Run::ranks.
  void WriteGpus(const std::vector<uint32_t>& ranks);

 private:
  // One allocator of the memory profile.
  struct Heap {
    NameId name = 0;
    uint64_t capacity = 0;  // 0 if it is not known.
    uint64_t held = 0;
    uint64_t peak = 0;
    int64_t due_ns = 0;  // Changes before then are folded away, but for a rank's last.
    std::function<void()> write_last;

    void Change(bool grows, uint64_t bytes) {
      held = grows ? held + bytes : held - std::min(bytes, held);
      peak = std::max(peak, held);
    }
  };

  void WriteHost(const RankTrace& rank);
  void WriteChange(const Heap& heap, int64_t at_ns, bool grows, uint64_t bytes, uint64_t address,
                   const std::string& origin);
  void WriteCounter(const std::string& name, std::optional<uint32_t> rank, const char* unit,
                    const std::vector<Level>& levels, double scale = 1);

  const Run& run_;
  const Selection& selection_;
  SourceNames& names_;
  TimelinePlane& host_;
  const size_t points_;
  const int64_t fold_ns_;
  const std::vector<GpuUse>& gpus_;
  std::optional<std::array<NameId, 2>> change_types_;  // Of a release and an allocation.

  // Of the rank that is being written.
  TimelineRow changes_ = host_.NewRow(RowKind::kAllocations);
  Allocations allocations_;
  std::map<uint32_t, Heap> heaps_;  // By device.
  Series allocated_{/*is_exact=*/true};
};

}  // namespace libprof
