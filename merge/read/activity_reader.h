#pragma once

#include <memory>

#include "merge/base/scratch_list.h"
#include "merge/model/run.h"
#include "merge/model/slices.h"
#include "merge/read/read_context.h"

namespace libprof {

// An activity on the run's clock. Its texts are the Catalog's.
struct RunActivity {
  static constexpr uint32_t kNoDevice = ~uint32_t{0};

  ActivityShape::Numbers shape;  // Its devices are indices into Run::devices.
  uint32_t name = 0;
  uint32_t detail = 0;
  uint64_t begin_ticks = 0;
  uint64_t end_ticks = 0;
  int64_t begin_ns = 0;
  int64_t end_ns = 0;
  int64_t duration_ns = 0;  // As CUPTI measured it, where it did.
  uint64_t id = 0;          // For a sample, the nanoseconds that it stands for.
  uint64_t value = 0;
  // Of a sample, of a parallel region's start, or of a kAllocationCall from where it enters CUDA's
  // libraries.
  uint32_t stack = 0;
  uint64_t count = 1;       // More for a run of polls, whose duration is the time inside them.
  bool unfinished = false;  // A range that was never ended. It lasts as long as its process.

  // On the run's clock, less the time between polls.
  int64_t BusyNs() const { return count != 1 ? duration_ns : end_ns - begin_ns; }
  ThreadState State() const { return static_cast<ThreadState>(shape.variant); }  // Of a sample.
  int64_t WeightNs() const { return static_cast<int64_t>(id); }
  // The sampler does not reach every thread: one may start and end between two of its listings. It
  // adds up the CPU time of all such threads in samples that have no thread id.
  bool IsOfUnreachedThreads() const { return shape.thread == 0; }
  bool IsCall() const { return libprof::IsCall(shape.kind); }
  bool IsWork() const { return libprof::IsWork(shape.kind); }
};

// Streams one process's activities in the order that they began, an enclosing one first. It holds
// the frames that overlap in time, and no open file. It gives no kRangeBegin and no kCpuSample.
class ActivityReader {
 public:
  enum class Part : uint8_t { kActivities, kSamples };

  ActivityReader(const RankTrace& rank, ReadContext& context, Part part = Part::kActivities);
  ActivityReader(const ActivityReader&) = delete;
  ActivityReader& operator=(const ActivityReader&) = delete;
  ~ActivityReader();

  // False at the end.
  bool Next(RunActivity& activity);

 private:
  struct Frame;

  void LoadDue();
  void Load(const ActivitiesEntry& place);
  bool Pop(RunActivity& activity);
  bool MayHaveEndedInGap(const RunActivity& begin) const;

  const RankTrace& rank_;
  const std::vector<ActivitiesEntry>& places_;
  ReadContext& context_;
  size_t next_frame_ = 0;
  std::vector<std::unique_ptr<Frame>> frames_;  // A heap, by their next record.
  // The thread and id of the ranges that began at ranges_ticks_ and have ended.
  std::set<std::pair<uint32_t, uint64_t>> ranges_;
  uint64_t ranges_ticks_ = 0;
};

// A rank's NVTX ranges, in the order that they began.
ScratchList<NamedSpan> ReadRanges(const RankTrace& rank, const Catalog& catalog,
                                  const ListStore& store = ListStore());

}  // namespace libprof
