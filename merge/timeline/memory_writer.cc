#include "merge/timeline/memory_writer.h"

#include <fmt/format.h>

#include <bit>

#include "merge/analyse/memory/rank_memory.h"
#include "merge/report/memory.h"

namespace libprof {
namespace {

constexpr size_t kCounterPoints = size_t{1} << 18;
constexpr double kMib = 1 << 20;

}  // namespace

size_t MemoryWriter::PointsFor(size_t ranks, const Detail& detail) {
  return std::clamp<size_t>(detail.RoomForExtras(kCounterPoints) / ranks,
                            detail.fold_ns == 0 ? 16 : 2, 4096);
}

MemoryWriter::MemoryWriter(const Run& run, const std::vector<GpuUse>& gpus,
                           const Selection& selection, size_t points, int64_t fold_ns,
                           SourceNames& names, TimelinePlane& host)
    : run_(run),
      selection_(selection),
      names_(names),
      host_(host),
      points_(points),
      fold_ns_(fold_ns),
      gpus_(gpus) {}

void MemoryWriter::Write(const RankTrace& rank, const RunActivity& activity) {
  const std::optional<Allocations::Block> block = allocations_.Add(activity);
  if (!block) return;
  allocated_.Jump({activity.begin_ns, static_cast<double>(allocations_.bytes())});
  if (block->device == RunActivity::kNoDevice) return;
  const auto [heap, added] = heaps_.try_emplace(block->device);
  if (added) {
    const GpuUse& gpu = gpus_[block->device];
    heap->second = {host_.InternText(fmt::format("rank {}, {}", rank.process.rank, ShortName(gpu))),
                    gpu.total};
  }
  Heap& own = heap->second;
  const bool grows = activity.shape.kind == ActivityKind::kAllocation;
  own.Change(grows, block->bytes);
  own.write_last = [this, &own, grows, change = *block, at_ns = activity.begin_ns,
                    address = activity.value] {
    WriteChange(own, at_ns, grows, change.bytes, address,
                SiteText(FramesOfAllocation(change.stack, names_)));
  };
  if (fold_ns_ != 0 && activity.begin_ns < own.due_ns) return;
  own.due_ns = activity.begin_ns + fold_ns_;
  std::exchange(own.write_last, nullptr)();
}

void MemoryWriter::FinishRank(const RankTrace& rank) {
  for (const auto& [device, heap] : heaps_) {
    if (heap.write_last) heap.write_last();
  }
  WriteHost(rank);
  if (!allocated_.levels().empty()) {
    allocated_.Jump({rank.scale.Time(rank.end_ticks), static_cast<double>(allocations_.bytes())});
    WriteCounter(fmt::format("GPU allocations of rank {}", rank.process.rank), rank.process.rank,
                 "MiB",
                 allocated_.levels().size() <= 2 * points_ ? allocated_.levels()
                                                           : allocated_.Outline(points_),
                 kMib);
  }
  if (!changes_.empty())
    host_.AddRow(std::exchange(changes_, host_.NewRow(RowKind::kAllocations)), "",
                 rank.process.rank);
  allocations_ = {};
  heaps_.clear();
  allocated_ = Series(/*is_exact=*/true);
}

void MemoryWriter::WriteHost(const RankTrace& rank) {
  Usage usage = LoadUsage(rank);
  std::erase_if(usage.readings, [&](const Usage::Reading& reading) {
    return reading.at_ns < 0 || !selection_.Overlaps(reading.at_ns, reading.at_ns);
  });
  if (usage.readings.size() < 2) return;
  const std::vector<RankMemory::Point> curve = CurveOf(usage.readings, points_);
  std::vector<Level> resident;
  std::vector<Level> cores;
  for (size_t at = 0; at < curve.size(); ++at) {
    resident.push_back({curve[at].at_ns, static_cast<double>(curve[at].resident)});
    // A counter holds its value until the next, and CPU use is of the time before a point.
    cores.push_back({curve[at].at_ns, curve[std::min(at + 1, curve.size() - 1)].cores});
  }
  WriteCounter(fmt::format("memory of rank {}", rank.process.rank), rank.process.rank, "MiB",
               resident, kMib);
  WriteCounter(fmt::format("CPU use of rank {}", rank.process.rank), rank.process.rank, "cores",
               cores);
  WriteCounter(fmt::format("memory of the children of rank {}", rank.process.rank),
               rank.process.rank, "MiB", MeasureChildren(usage, points_).curve, kMib);
  if (!run_.devices.empty()) return;

  const uint64_t limit = std::min(usage.header.host_total, usage.header.group_limit);
  Heap heap{host_.InternText(fmt::format("rank {}, resident", rank.process.rank)),
            limit != kNoReading ? limit : 0};
  uint64_t changes = 0;
  const auto reach = [&](int64_t at_ns, uint64_t bytes) {
    const auto [less, more] = std::minmax({heap.held, bytes});
    if (less == more) return;
    const bool grows = bytes > heap.held;
    heap.Change(grows, more - less);
    WriteChange(heap, at_ns, grows, more - less, ++changes, "resident memory");
  };
  // The kernel's peak may lie between two readings.
  const uint64_t peak = usage.readings.back().peak_resident;
  const int64_t peak_ns =
      std::ranges::find(usage.readings, peak, &Usage::Reading::peak_resident)->at_ns;
  for (const RankMemory::Point& point : curve) {
    if (heap.peak < peak && point.at_ns >= peak_ns) reach(point.at_ns, peak);
    reach(point.at_ns, point.resident);
  }
}

void MemoryWriter::WriteChange(const Heap& heap, int64_t at_ns, bool grows, uint64_t bytes,
                               uint64_t address, const std::string& origin) {
  if (at_ns < 0 || !selection_.Overlaps(at_ns, at_ns)) return;
  if (!change_types_)
    change_types_ = {host_.AddType("MemoryDeallocation", "", {}),
                     host_.AddType("MemoryAllocation", "", {})};
  const auto number = [&](const char* name, uint64_t value) {
    return Argument{host_.InternText(name), Argument::Kind::kSigned, value};
  };
  const auto text = [&](const char* name, NameId value) {
    return Argument{host_.InternText(name), Argument::Kind::kText, static_cast<uint64_t>(value)};
  };
  changes_.Add(
      (*change_types_)[grows ? 1 : 0], Picoseconds(at_ns), 0,
      std::array{text("allocator_name", heap.name), number("bytes_reserved", 0),
                 number("bytes_allocated", heap.held),
                 number("bytes_available", heap.capacity - std::min(heap.held, heap.capacity)),
                 number("peak_bytes_in_use", heap.peak), number("requested_bytes", bytes),
                 number("allocation_bytes", bytes), number("addr", address),
                 text("tf_op", host_.InternText(origin))});
}

void MemoryWriter::WriteCounter(const std::string& name, std::optional<uint32_t> rank,
                                const char* unit, const std::vector<Level>& levels, double scale) {
  TimelineRow row = host_.NewRow(RowKind::kCounter);
  std::optional<NameId> track;
  for (size_t at = 0; at < levels.size(); at += levels.size() / (4 * points_) + 1) {
    const int64_t ns = levels[at].at_ns;
    if (ns < 0 || !selection_.Overlaps(ns, ns) ||
        (at + 1 < levels.size() && levels[at + 1].at_ns == ns))
      continue;
    if (!track) track = host_.AddType(name, "", {});
    const Argument value{host_.InternText(unit), Argument::Kind::kReal,
                         std::bit_cast<uint64_t>(levels[at].bytes / scale)};
    row.Add(*track, Picoseconds(ns), 0, {&value, 1});
  }
  if (track) host_.AddRow(std::move(row), name, rank, unit);
}

void MemoryWriter::WriteGpus(const std::vector<uint32_t>& ranks) {
  const auto is_chosen = [&](uint32_t index) { return std::ranges::binary_search(ranks, index); };
  for (const GpuUse& gpu : gpus_) {
    if (!gpu.ranks.empty() && std::ranges::none_of(gpu.ranks, is_chosen)) continue;
    WriteCounter("memory of " + ShortName(gpu), std::nullopt, "MiB", gpu.memory.curve, kMib);
    WriteCounter("utilisation of " + ShortName(gpu), std::nullopt, "percent", gpu.busy.curve);
    WriteCounter("power of " + ShortName(gpu), std::nullopt, "watts", gpu.power.curve);
  }
}

}  // namespace libprof
