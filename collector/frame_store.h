#pragma once

#include <array>
#include <deque>
#include <functional>
#include <memory>
#include <span>
#include <vector>

#include "collector/appendix_writer.h"
#include "collector/file_system.h"
#include "collector/module_list.h"
#include "collector/owned_file.h"
#include "proto/format.h"
#include "proto/framing.h"
#include "proto/messages.h"
#include "proto/totals.h"

namespace libprof {

// Stores a process's frames within its size limit. Frames go into the trace file until half of the
// limit is used. Later frames go into a ring of segment files, of which the oldest are dropped, and
// only their totals are kept. If the disk leaves less room than the limit, the limit falls, and
// frames past it are removed: first segments, and then the end of the trace file.
//
// Invariant: at every instant, a record is either in a kept frame or in the newest segment's
// totals. A segment is emptied only after a newer segment has stated that it is dropped. The
// exception is a full disk, where space is freed first. Until the totals can then be written, a
// reader counts those records as lost.
// Threads: one at a time. A failure throws std::system_error or std::bad_alloc.
class FrameStore {
 public:
  using Pieces = std::initializer_list<std::string_view>;

  // Creates <stem>.trace.pb. It will make no more than `spare_files` beside that.
  FrameStore(const std::string& stem, const ProcessInfo& process, uint64_t spare_files);

  // Gives the files a new name and a new first frame. `move_others` runs once the trace has been
  // copied. If either throws, nothing has changed.
  void MoveTo(const std::string& stem, const ProcessInfo& process,
              const std::function<void()>& move_others);

  // Writes a frame that is never dropped.
  void Keep(FrameKind kind, Pieces pieces);
  // Writes a frame that may be dropped later. `totals` cover all of its records.
  void Append(FrameKind kind, Pieces pieces, std::span<const FrameTotal> totals);

  // The modules that the totals name. Any thread may use the list.
  ModuleList& modules() noexcept { return modules_; }

  // How much the disk lets all its files hold.
  void SetRoom(uint64_t bytes);
  uint64_t bytes() const;
  // Whether anything has been dropped that the settings would have kept.
  bool was_short_of_room() const { return newest_.short_of_room; }
  bool HasRoomFor(uint64_t frame_bytes) const { return frame_bytes <= room_ / 2; }

  // Before an ending. Totals that no segment could take go into the trace.
  void KeepTotals();
  // After the last ending: moves the kept segments and `readings` into the trace. What a failure
  // leaves is still whole. Either way the store may then only be closed.
  void Consolidate(const ReadingFiles& readings, bool on_network);

  // Records so far, written or not. The caller counts them, after it has tried.
  uint64_t& records(FrameKind kind) {
    return kind == FrameKind::kActivities ? newest_.activities : newest_.calls;
  }

  // Of the files that have changed since this was last called.
  std::vector<int> TakeChangedDescriptors();
  void Close() noexcept;
  // Returns whether the trace itself is gone.
  bool CloseDeleted() noexcept;
  void RemoveTrace() noexcept { trace_->Remove(); }

 private:
  using Sums = std::vector<Total>;  // As keys_.

  struct Segment {
    uint64_t frame_bytes = 0;
    uint64_t end_ticks = 0;
    Sums totals;
  };
  // A part of the trace file that is removed as a whole when the disk runs short. Each stretch is
  // as long as all earlier ones together. Offsets count from the end of the Process frame.
  struct Stretch {
    uint64_t offset = 0;
    uint64_t begin_ticks = 0;
    Sums totals;
  };
  struct KeptFrame {
    uint64_t offset = 0;
    uint64_t bytes = 0;
  };
  struct SegmentFile {
    std::unique_ptr<OwnedFile> file;
    uint64_t start_bytes = 0;  // Its header and its Segment frame.
    bool is_dropped = false;   // And not yet emptied.
    bool has_changed = false;
  };

  std::unique_ptr<OwnedFile> CreateTrace(const std::string& stem, const ProcessInfo& process);
  SegmentFile& FileOf(uint64_t segment) { return files_.at(segment % files_used_); }
  uint64_t Limit() const { return std::min(size_limit_, room_); }
  uint64_t TraceLimit() const { return summary_mode_ ? 0 : Limit() / 2; }
  uint64_t SegmentLimit() const;

  bool Write(std::span<const FrameTotal> totals);
  void AddTotals(std::span<const FrameTotal> totals, Sums& sums);
  size_t IndexOf(BasicTotalKey<std::string_view> key);
  void NoteDropped(const Sums& totals, uint64_t end_ticks);
  size_t CountToDrop(uint64_t new_bytes);
  void DropSegments(size_t count);
  void EmptyDropped(bool keeping_totals);
  void OpenSegment();
  void TryOpenSegment() noexcept;
  void CutTrace();
  void GiveBack();
  void NoteRefusal(const std::system_error& error);

  const uint64_t size_limit_;
  const bool summary_mode_;
  const uint32_t files_used_;  // 0, or at least 2.
  uint64_t room_ = Room::kAmple;
  uint64_t ceiling_ = Room::kAmple;  // For room_, from a quota that only a refusal has shown.

  std::string stem_;
  std::string frame_;
  std::unique_ptr<OwnedFile> trace_;
  uint64_t start_bytes_;  // The file's header and its Process frame.
  uint64_t synced_bytes_ = 0;
  std::vector<Stretch> stretches_;
  std::vector<KeptFrame> kept_frames_;
  bool trace_is_closed_ = false;  // To frames that may be dropped.

  SegmentInfo newest_;             // Its index is that of the next to be opened.
  bool totals_are_stated_ = true;  // A segment's start has all of newest_.dropped.
  bool totals_are_kept_ = false;   // The trace has.
  std::deque<Segment> segments_;   // The kept ones, oldest first.
  std::array<SegmentFile, kSegmentFiles> files_;
  std::map<TotalKey, size_t, TotalOrder> indices_;  // Into keys_.
  std::vector<const TotalKey*> keys_;
  size_t name_bytes_ = 0;  // Of the activities among those.
  size_t site_bytes_ = 0;
  ModuleList modules_;
};

}  // namespace libprof
