// Which row of the timeline an event goes on.
#pragma once

#include <map>

#include "merge/model/catalog.h"
#include "merge/model/run.h"
#include "merge/timeline/sink.h"

namespace libprof {

// What a row of that domain's ranges is called.
std::string DomainLabel(const std::string& domain);

// A plane for each GPU that has something to show.
class DevicePlanes {
 public:
  DevicePlanes(TimelinePart& part, const Run& run) : part_(part), run_(run) {}

  TimelinePlane& host() { return part_.host(); }
  // `device` is an index into Run::devices.
  TimelinePlane& Of(uint32_t device);
  const std::map<uint32_t, TimelinePlane*>& made() const { return planes_; }

 private:
  TimelinePart& part_;
  const Run& run_;
  std::map<uint32_t, TimelinePlane*> planes_;
};

// The rows that one thread's or stream's events of one kind need.
class RowStack {
 public:
  RowStack() = default;
  explicit RowStack(RowKind kind) : kind_(kind) {}

  // Events must come in the order that they began. One that overlaps another, but for lying inside
  // it where they may nest, goes on a further row.
  TimelineRow& Place(TimelinePlane& plane, int64_t begin_ns, int64_t end_ns, bool may_nest);
  TimelineRow& AddRow(TimelinePlane& plane) {
    return levels_.emplace_back(Level{plane.NewRow()}).row;
  }

  size_t size() const { return levels_.size(); }
  TimelineRow Take(size_t level) { return std::move(levels_[level].row); }

 private:
  struct Level {
    TimelineRow row;
    std::vector<int64_t> open_ends_ns;
  };

  RowKind kind_ = RowKind::kSlices;
  std::vector<Level> levels_;
};

// The rows of one rank: a few for each of its threads, and one for each of its streams.
class RankRows {
 public:
  // In the order shown.
  enum class Kind : uint8_t {
    kRanges,
    kMpi,
    kNccl,
    kCuda,
    kOpenMp,
    kFunctions,
    kIo,
    kGaps,
    kStream
  };

  struct Key {
    Kind kind;
    uint32_t owner;     // The thread's id, or the device.
    uint32_t part = 0;  // The text of the ranges' domain, the stream, or 1 for folded regions.

    auto operator<=>(const Key&) const = default;  // NOLINT(modernize-use-nullptr)
  };

  RankRows(DevicePlanes& planes, const RankTrace& rank, const Catalog& catalog)
      : planes_(planes), rank_(rank), catalog_(catalog) {}

  TimelineRow& OfCalls(const ThreadTrace& thread);

  // The owner of a thread's rows. Past a number of threads with no name and no MPI call, all share
  // one.
  uint32_t OwnerFor(uint32_t thread);

  // As RowStack does. Events may nest on a thread, and not on a stream.
  TimelineRow& Place(const Key& key, int64_t begin_ns, int64_t end_ns);

  void NameThread(uint32_t thread, uint32_t text) { thread_names_[thread] = text; }

  // Names the rows, and adds them to their planes.
  void Finish();

 private:
  static constexpr uint32_t kLaterThreads = ~uint32_t{0};

  // Whether it is a stream's, its owner, its kind and its part.
  using Order = std::tuple<bool, uint32_t, Kind, uint32_t>;

  std::string Title(const Order& order, std::map<uint32_t, uint32_t>& numbers, bool numbered) const;

  DevicePlanes& planes_;
  const RankTrace& rank_;
  const Catalog& catalog_;
  std::map<Order, RowStack> rows_;
  std::map<uint32_t, uint32_t> thread_names_;
  std::set<uint32_t> mpi_threads_;
  std::set<uint32_t> other_threads_;
};

}  // namespace libprof
