#pragma once

#include <array>
#include <deque>
#include <functional>
#include <memory>
#include <span>
#include <vector>

#include "collector/owned_file.h"
#include "proto/format.h"
#include "proto/framing.h"
#include "proto/messages.h"
#include "proto/totals.h"

namespace libprof {

// Where a process's frames go: to its trace until half of the size limit is used, and from then on
// to segments, of which the oldest are dropped.
//
// Invariant: a record is in a kept frame or in the newest segment's totals at every instant. A
// segment is emptied only after a newer one has said that it is dropped.
// Threads: one at a time. A failure throws std::system_error or std::bad_alloc.
class FrameStore {
 public:
  using Pieces = std::initializer_list<std::string_view>;

  // Creates <stem>.trace.pb.
  FrameStore(const std::string& stem, const ProcessInfo& process);

  // Gives the files a new name and a new first frame. `move_others` runs once the trace has been
  // copied. If either throws, nothing has changed.
  void MoveTo(const std::string& stem, const ProcessInfo& process,
              const std::function<void()>& move_others);

  // For a frame that is never dropped.
  void Keep(FrameKind kind, Pieces pieces);
  // For one that may be. `totals` cover all of its records.
  void Append(FrameKind kind, Pieces pieces, std::span<const FrameTotal> totals);

  // Records so far, written or not. The caller counts them, after it has tried.
  uint64_t& records(FrameKind kind) {
    return kind == FrameKind::kActivities ? newest_.activities : newest_.calls;
  }

  // Of the files that have changed since this was last called.
  std::vector<int> TakeChangedDescriptors();
  void Close() noexcept;
  void RemoveTrace() noexcept { trace_->Remove(); }

 private:
  struct Segment {
    uint64_t frame_bytes = 0;
    uint64_t end_ticks = 0;
    Totals totals;
  };

  std::unique_ptr<OwnedFile> CreateTrace(const std::string& stem, const ProcessInfo& process);
  std::unique_ptr<OwnedFile>& FileOf(uint64_t segment) { return files_.at(segment % files_used_); }
  size_t CountToDrop();
  void OpenSegment();
  void AddTotals(std::span<const FrameTotal> totals);

  const uint64_t trace_limit_;
  const uint64_t segment_limit_;
  const uint64_t ring_limit_;  // Of the kept segments together.
  const uint32_t files_used_;

  std::string stem_;
  std::string frame_;
  std::unique_ptr<OwnedFile> trace_;
  uint64_t start_bytes_;  // The file's header and its Process frame.
  uint64_t synced_bytes_ = 0;

  SegmentInfo newest_;
  std::deque<Segment> segments_;  // The kept ones, oldest first.
  std::array<std::unique_ptr<OwnedFile>, kSegmentFiles> files_;
  uint32_t changed_files_ = 0;  // A bit for each.
  Totals names_;                // The activities that have a total of their own.
  size_t name_bytes_ = 0;
};

}  // namespace libprof
