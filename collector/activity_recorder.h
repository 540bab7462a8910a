#pragma once

#include <tsl/robin_map.h>

#include <span>
#include <string>
#include <vector>

#include "collector/trace_file.h"
#include "proto/activity_codec.h"

namespace libprof {

// Writes one source's activities into frames, and those into the trace when they are full.
//
// Threads: one at a time. Add may throw std::bad_alloc, and has then added nothing.
class ActivityRecorder {
 public:
  enum class Source : uint8_t {
    kThread,   // Times are ticks. It fills a mapped buffer, so a kill loses nothing.
    kSampler,  // The same, but times are of CLOCK_MONOTONIC.
    kBatches,  // CUPTI. Times are of CLOCK_MONOTONIC. It fills larger frames, for the long names of
               // kernels, in plain memory.
  };

  ActivityRecorder(TraceFile& file, Source source);
  ActivityRecorder(const ActivityRecorder&) = delete;
  ActivityRecorder& operator=(const ActivityRecorder&) = delete;
  ~ActivityRecorder();

  // An activity that lies outside the window is counted and not recorded.
  void Add(const ActivityShape& shape, const Activity& activity);

  // A faster form, for a source that already has a hash of everything in the shape. `describe`
  // returns the shape, and is called only if the current frame has not defined it yet.
  template <typename Describe>
  [[gnu::always_inline]] void Add(ActivityKind kind, uint64_t hash, const Activity& activity,
                                  Describe describe) {
    if (!file_.window().Overlaps(activity.begin, activity.begin + activity.duration,
                                 start_.monotonic) &&
        IsLeftOut(kind)) [[unlikely]]
      return;
    const auto known = shapes_.find(hash);
    const KnownShape shape = known != shapes_.end() && Room() >= ActivityEncoder::kMaxRecordBytes
                                 ? known->second
                                 : Define(describe(), hash);
    const Total total = IsRunOfPolls(kind, activity.value)
                            ? Total{activity.value, activity.id, 0}
                            : Total{1, activity.duration, shape.bytes};
    totals_[shape.id - 1].total.Add(total);
    end_.Add(activity);
    end_.records += total.count - 1;  // A reader holds it against the totals.
    record_bytes_ = encoder_.Add(&data_[record_bytes_], shape.id, activity) - data_.data();
    Publish();
  }

  // For a source with definitions of its own, which last as long as the frame with this number.
  uint64_t sequence() const { return start_.sequence; }
  // Begins another frame unless this one can take so many bytes, and then a shape and a record.
  void MakeRoom(size_t bytes);
  // These two need room to have been made.
  uint32_t DefineText(std::string_view text);
  void AddDefinitions(std::string_view fields) noexcept;

  // For CUPTI: goes into each frame from now on.
  void SetStatus(const GpuStatus& status);
  // Writes the frame, unless it has nothing new.
  void Flush();

 private:
  struct Identity {
    size_t operator()(uint64_t hash) const noexcept { return hash; }
  };
  // The key is a 64-bit hash alone. A collision among the few thousand entries of one frame is too
  // unlikely to matter.
  template <typename Value>
  using ByHash = tsl::robin_map<uint64_t, Value, Identity>;

  struct KnownShape {
    uint32_t id;
    uint64_t bytes;
  };

  size_t Room() const { return data_.size() - record_bytes_ - definition_bytes_; }
  bool IsLeftOut(ActivityKind kind) noexcept;
  KnownShape Define(const ActivityShape& shape, uint64_t hash);
  void Open();
  void Seal() noexcept;

  [[gnu::always_inline]] void Publish() noexcept {
    if (buffer_ == nullptr) return;
    __atomic_store_n(&buffer_->header.commit,
                     record_bytes_ | definition_bytes_ << CommitWord::kDefinitionsShift,
                     __ATOMIC_RELEASE);
  }

  TraceFile& file_;
  Buffer* const buffer_;  // Null for kBatches.
  std::vector<uint8_t> memory_;
  std::span<uint8_t> data_;  // Laid out as Buffer::data.
  size_t record_bytes_ = 0;
  size_t definition_bytes_ = 0;  // 0 until the frame is opened.
  ActivitiesStart start_;
  ActivitiesEnd end_;
  ActivityEncoder encoder_;
  ByHash<KnownShape> shapes_;
  ByHash<uint32_t> texts_;
  std::vector<std::string_view> stored_texts_;  // By id - 1, inside `data_`.
  std::vector<FrameTotal> totals_;              // By the shape's id - 1.
  std::string fields_;                          // On their way into the frame.
  std::string status_;
  bool status_is_new_ = false;
};

}  // namespace libprof
