#pragma once

#include "merge/analyse/memory/allocations.h"
#include "merge/analyse/memory/gpus.h"
#include "merge/write/folded_block.h"
#include "merge/write/selection.h"
#include "merge/write/xspace_writer.h"

namespace libprof {

// Adds counter tracks, and the events that fill XProf's memory profile: of each rank's allocations
// on GPUs or, in a run with none, of its resident memory.
class MemoryPainter {
 public:
  // How many points each track of a timeline with that many ranks has.
  static size_t PointsFor(size_t ranks, const Detail& detail);

  MemoryPainter(const Run& run, const std::vector<GpuUse>& gpus, const Selection& selection,
                size_t points, int64_t fold_ns, SourceNames& names, XSpaceWriter& space,
                XPlaneWriter& host);

  // Each chosen rank's activities, and then its end.
  void Paint(const RankTrace& rank, const RunActivity& activity);
  void FinishRank(const RankTrace& rank);
  // `ranks` are those that were painted: ascending indices into Run::ranks.
  void Finish(const std::vector<uint32_t>& ranks);

 private:
  // One allocator of the memory profile.
  struct Heap {
    XId name = 0;
    uint64_t capacity = 0;  // 0 if it is not known.
    uint64_t held = 0;
    uint64_t peak = 0;
    int64_t due_ns = 0;  // Changes before then are folded away, but for a rank's last.
    std::function<void()> paint_last;

    void Change(bool grows, uint64_t bytes) {
      held = grows ? held + bytes : held - std::min(bytes, held);
      peak = std::max(peak, held);
    }
  };

  void PaintHost(const RankTrace& rank);
  void PaintChange(const Heap& heap, int64_t at_ns, bool grows, uint64_t bytes, uint64_t address,
                   const std::string& origin);
  void PaintTrack(const std::string& name, const char* unit, const std::vector<Level>& levels,
                  double scale = 1);

  const Run& run_;
  const Selection& selection_;
  SourceNames& names_;
  XPlaneWriter& host_;
  const size_t points_;
  const int64_t fold_ns_;
  const std::vector<GpuUse>& gpus_;
  XLineWriter counters_;
  XLineWriter changes_;
  bool has_counters_ = false;
  std::optional<std::array<XId, 2>> change_types_;  // Of a release and an allocation.

  // Of the rank that is being painted.
  Allocations allocations_;
  std::map<uint32_t, Heap> heaps_;  // By device.
  Series allocated_{/*is_exact=*/true};
};

}  // namespace libprof
