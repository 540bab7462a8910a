#include "merge/timeline/activity_writer.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include "merge/base/symbols.h"
#include "merge/model/names.h"
#include "merge/report/gpu_formatter.h"
#include "merge/timeline/gap_formatter.h"
#include "merge/timeline/op_name.h"

namespace libprof {
namespace {

RankRows::Key RowOf(const JoinedActivity& activity) {
  const ActivityShape::Numbers& shape = activity.shape;
  if (activity.IsWork()) return {RankRows::Kind::kStream, shape.device, shape.stream};
  if (shape.kind == ActivityKind::kNcclOperation) return {RankRows::Kind::kNccl, shape.thread};
  if (shape.kind == ActivityKind::kRange || shape.kind == ActivityKind::kMark) {
    return {RankRows::Kind::kRanges, shape.thread, activity.detail};
  }
  if (shape.kind == ActivityKind::kGap) return {RankRows::Kind::kGaps, 0};
  return {RankRows::Kind::kCuda, activity.call ? activity.call->thread : shape.thread};
}

constexpr std::string_view kNotTraced = "CUDA is not traced";

}  // namespace

void ActivityWriter::Write(const JoinedActivity& activity, uint32_t rank,
                           const Selection& selection, RankRows& rows) {
  if (activity.shape.kind == ActivityKind::kThreadName) {
    return rows.NameThread(activity.shape.thread, activity.name);
  }
  if (HasStack(activity.shape.kind) || activity.shape.kind > ActivityKind::kGap) return;
  const bool to_run_end = activity.unfinished && !run_.ranks[rank].finished;
  const int64_t end_ns = to_run_end ? std::max(run_end_ns_, activity.end_ns) : activity.end_ns;
  if (!selection.Overlaps(activity.begin_ns, end_ns)) return;
  RankRows::Key row = RowOf(activity);
  // CUPTI does not say whose some records are. The main thread has the process's id.
  if (!activity.IsWork()) {
    row.owner = rows.OwnerFor(row.owner != 0 ? row.owner : run_.ranks[rank].process.pid);
  }
  plane_ = activity.IsWork() ? &devices_.Of(row.owner) : &host_;
  if (detail_.fold_ns != 0 && Fold(activity, rank, row, end_ns, rows)) return;

  arguments_.clear();
  const std::string name = Describe(activity, row.kind);
  AddLaunch(activity, rank);
  if (activity.IsWork()) AddOp(activity, name);
  const std::optional<Wait> wait = WaitIn(activity, rank);
  // Nothing may lie inside a kernel.
  if (wait && activity.IsWork()) {
    AddNumber("waiting_ns", static_cast<uint64_t>(wait->Length()));
    AddNumber("for_rank", analysis_.CauseOf(*wait));
  }
  // With a correlation_id too, XProf would add it to the steps' breakdown, which has it already.
  if (activity.IsWork())
    analysis_.AddStep(activity.call ? activity.call->begin_ns : activity.begin_ns, *plane_,
                      arguments_);
  Place(name, row, activity.begin_ns, end_ns, rows);
  if (wait && !activity.IsWork()) {
    analysis_.WriteWait(*wait, host_, rows.Place(row, wait->begin_ns, wait->until_ns));
  }
}

std::string ActivityWriter::Describe(const JoinedActivity& activity, RankRows::Kind row) {
  switch (row) {
    case RankRows::Kind::kStream:
      return DescribeWork(activity);
    case RankRows::Kind::kRanges:
      return DescribeRange(activity);
    case RankRows::Kind::kNccl:
      return DescribeOperation(OperationOf(activity));
    case RankRows::Kind::kGaps:
      AddText("note", catalog_.text(activity.name));
      return std::string(kNotTraced);
    default:
      return DescribeOnThread(activity);
  }
}

bool ActivityWriter::Fold(const JoinedActivity& activity, uint32_t rank, const RankRows::Key& key,
                          int64_t end_ns, RankRows& rows) {
  FoldingRow& row = folding_[key];
  row.plane = plane_;
  FoldedBlock& block = row.block;
  const bool is_long = end_ns - activity.begin_ns >= detail_.fold_ns;
  const bool is_inside = !block.empty() && end_ns <= block.end_ns();
  if (!is_inside && (is_long || end_ns - block.begin_ns() > detail_.fold_ns)) Flush(key, row, rows);
  // A block must not straddle the end of the event around it.
  for (; !row.open_ends_ns.empty() && row.open_ends_ns.back() <= activity.begin_ns;
       row.open_ends_ns.pop_back())
    Flush(key, row, rows);
  if (is_long) {
    row.open_ends_ns.push_back(end_ns);
    return false;
  }
  const uint64_t name = uint64_t{activity.name} << 16 |
                        static_cast<uint64_t>(activity.shape.kind) << 8 | activity.shape.variant;
  if (!row.names.contains(name)) row.names[name] = Describe(activity, key.kind);
  block.Cover(activity.begin_ns, end_ns);
  block.Add(name, activity.count, is_inside ? 0 : activity.BusyNs() + end_ns - activity.end_ns);
  if (const std::optional<Wait> wait = WaitIn(activity, rank)) block.AddWaiting(wait->Length());
  return true;
}

void ActivityWriter::Flush(const RankRows::Key& key, FoldingRow& row, RankRows& rows) {
  FoldedBlock& block = row.block;
  if (block.empty()) return;
  detail_.folded += block.Flush(row.names[block.MainKey()], *row.plane,
                                rows.Place(key, block.begin_ns(), block.end_ns()));
  row.names.clear();
}

std::optional<Wait> ActivityWriter::WaitIn(const JoinedActivity& activity, uint32_t rank) {
  const ActivityShape::Numbers& shape = activity.shape;
  std::optional<uint32_t> track;
  if (activity.is_nccl_kernel) track = analysis_.tracks().Find(rank, {shape.device, shape.stream});
  if (activity.IsCall()) track = analysis_.tracks().Find(rank, {.id = shape.thread});
  if (!track) return std::nullopt;
  return waits_.try_emplace(*track, analysis_.WaitsOf(*track))
      .first->second.Within(activity.begin_ns, activity.end_ns, activity.is_nccl_kernel);
}

void ActivityWriter::FinishRank(uint32_t rank, const Selection& selection, RankRows& rows) {
  for (auto& [key, row] : folding_) Flush(key, row, rows);
  folding_.clear();
  waits_.clear();
  const RankTrace& trace = run_.ranks[rank];
  const auto write = [&](std::string_view name, const std::string& note, RankRows::Kind kind,
                         uint64_t begin_ticks, uint64_t end_ticks) {
    const int64_t begin_ns = trace.scale.Time(begin_ticks);
    const int64_t end_ns = std::max(begin_ns, trace.scale.Time(end_ticks));
    if (!selection.Overlaps(begin_ns, end_ns)) return;
    plane_ = &host_;
    arguments_.clear();
    AddText("note", note);
    Place(std::string(name), {kind, trace.process.pid}, begin_ns, end_ns, rows);
  };
  if (trace.dropped && trace.dropped->activities != 0) {
    write(kGapName, WhyGap(trace), RankRows::Kind::kGaps, trace.dropped->begin_ticks,
          trace.dropped->end_ticks);
  }
  if (const std::optional<GpuStatus>& gpu = trace.activities.gpu;
      gpu && gpu->gap_monotonic_ns != 0) {
    write(kNotTraced, gpu->gap_reason, RankRows::Kind::kGaps, trace.GapTicks(), trace.end_ticks);
  }
  if (trace.activities.gpu) {
    for (const UnfinishedWork& work : trace.activities.gpu->unfinished) {
      WriteUnfinished(work, trace, selection, rows);
    }
  }
}

// With no kernel_details and no op, so that XProf's totals do not take its length for a time.
void ActivityWriter::WriteUnfinished(const UnfinishedWork& work, const RankTrace& trace,
                                     const Selection& selection, RankRows& rows) {
  const auto device = trace.activities.devices.find(work.device);
  const int64_t begin_ns = trace.TimeAt(work.monotonic_ns);
  const int64_t end_ns =
      std::max(begin_ns, trace.finished ? trace.scale.Time(trace.end_ticks) : run_end_ns_);
  if (device == trace.activities.devices.end() || !selection.Overlaps(begin_ns, end_ns)) return;
  plane_ = &devices_.Of(device->second);
  arguments_.clear();
  AddText("note", "it is drawn from the earliest that it can have begun");
  AddNumber("queued_behind_it", work.queued);
  Place(fmt::format("{} (unfinished)", work.name.empty() ? NameOfWork(work.kind) : work.name),
        {RankRows::Kind::kStream, device->second, work.stream}, begin_ns, end_ns, rows);
}

void ActivityWriter::Place(const std::string& name, const RankRows::Key& row, int64_t begin_ns,
                           int64_t end_ns, RankRows& rows) {
  const NameId type = plane_->InternType(name);
  const int64_t begin_ps = Picoseconds(begin_ns);
  rows.Place(row, begin_ns, end_ns)
      .Add(type, begin_ps, EndPs(begin_ns, end_ns) - begin_ps, arguments_);
}

std::string ActivityWriter::DescribeRange(const RunActivity& range) {
  constexpr std::array kKinds{Argument::Kind::kUnsigned, Argument::Kind::kSigned,
                              Argument::Kind::kReal};
  if (const uint8_t payload = range.shape.variant; payload != 0) {
    AddNumber("payload", range.value, kKinds.at(payload - 1));
  }
  return (range.name != 0 ? catalog_.text(range.name) : "(no name)") +
         (range.unfinished ? " (unfinished)" : "");
}

std::string ActivityWriter::DescribeOnThread(const RunActivity& activity) {
  constexpr uint32_t kNoStream = ~uint32_t{0};
  const ActivityShape::Numbers& shape = activity.shape;
  if (shape.result != 0) AddNumber("result", shape.result);
  if (activity.count != 1) {
    AddNumber("count", activity.count);
    AddNumber("time_ns", static_cast<uint64_t>(activity.duration_ns));
    return catalog_.text(activity.name) + " (polls)";
  }
  if (shape.kind == ActivityKind::kSynchronisation && shape.stream != kNoStream) {
    AddNumber("on_stream", shape.stream);
  }
  if (shape.kind < ActivityKind::kAllocation || shape.kind > ActivityKind::kPool) {
    return catalog_.text(activity.name);
  }
  AddNumber("bytes", shape.bytes);
  AddNumber("address", activity.value);
  if (shape.kind == ActivityKind::kPool) return catalog_.text(activity.name);
  AddText("memory", std::string(NameOf(shape.to_memory)));
  return shape.kind == ActivityKind::kAllocation ? "allocation" : "release";
}

// XProf's pages know copies and memsets by these names.
std::string ActivityWriter::DescribeWork(const JoinedActivity& work) {
  const ActivityShape::Numbers& shape = work.shape;
  if (shape.graph != 0) AddNumber("graph", shape.graph);
  if (!work.call) AddText("note", "its launch is not in the trace");
  switch (shape.kind) {
    case ActivityKind::kKernel:
      AddText("kernel_details", KernelDetails(shape, run_.devices[shape.device].info));
      DescribeOperations(work.operations);
      if (work.communicates && !work.is_nccl_kernel)
        AddText("communication", std::string(catalog_.CudaInfoOf(work.name).other_library));
      return catalog_.text(work.name);
    case ActivityKind::kCopy:
      return DescribeCopy(shape);
    case ActivityKind::kSet:
      AddNumber("bytes", shape.bytes);
      return "Memset";
    default:
      return fmt::format("graph {}", shape.graph);
  }
}

std::string ActivityWriter::DescribeCopy(const ActivityShape::Numbers& copy) {
  constexpr auto kNames =
      std::to_array<std::string_view>({"MemcpyDToD (unknown direction)", "MemcpyHToD", "MemcpyDToH",
                                       "MemcpyDToD", "MemcpyHToH", "MemcpyDToD (peer)"});
  AddNumber("bytes", copy.bytes);
  AddText("memcpy_details", fmt::format("num_bytes:{}", copy.bytes));
  AddText("memory", fmt::format("{} to {}", NameOf(copy.from_memory), NameOf(copy.to_memory)));
  if (copy.peer_plus_one != 0)
    AddText("other_gpu", UuidText(run_.devices[copy.peer_plus_one - 1].info.uuid));
  return std::string(kNames.at(copy.variant));
}

std::string ActivityWriter::DescribeOperation(const NcclOperation& operation) {
  AddNumber("bytes", operation.bytes);
  if (operation.datatype != 0) AddText("datatype", catalog_.text(operation.datatype));
  if (operation.method != 0) AddText("algorithm", catalog_.text(operation.method));
  if (operation.communicator != 0) {
    AddText("communicator", fmt::format("{:016x}", operation.communicator));
  }
  if (operation.members != 0) AddNumber("members", operation.members);
  if (operation.member_plus_one != 0) AddNumber("member", operation.member_plus_one - 1);
  if (operation.peer_plus_one != 0) {
    AddNumber(IsPointToPoint(operation.function) ? "peer" : "root", operation.peer_plus_one - 1);
  }
  if (operation.sequence_plus_one != 0 && operation.sequence_plus_one <= kFirstCaptured) {
    AddNumber("sequence", operation.sequence_plus_one - 1);
  }
  if (operation.captured) AddText("note", "it was captured into a graph");
  return NcclName(operation.function);
}

void ActivityWriter::DescribeOperations(const std::vector<NcclOperation>& operations) {
  if (operations.empty()) return;
  if (operations.size() == 1) return AddText("operation", DescribeOperation(operations.front()));
  std::map<NcclFunction, uint64_t> counts;
  uint64_t bytes = 0;
  for (const NcclOperation& operation : operations) {
    ++counts[operation.function];
    bytes += operation.bytes;
  }
  std::vector<std::string> parts;
  parts.reserve(counts.size());
  for (const auto& [function, count] : counts) {
    parts.push_back(fmt::format("{} {}", count, NcclName(function)));
  }
  AddText("operation", fmt::format("{}", fmt::join(parts, ", ")));
  AddNumber("bytes", bytes);
  AddText("communicator", fmt::format("{:016x}", operations.front().communicator));
}

// XProf's op pages count work with no op as idle time.
void ActivityWriter::AddOp(const JoinedActivity& work, const std::string& name) {
  if (!work.Ranges().empty()) {
    const auto text_of = [&](uint32_t text) -> std::string_view { return catalog_.text(text); };
    for (const auto& [key, text] : RangeArguments(work.Ranges(), text_of)) AddText(key, text);
    return;
  }
  if (work.name == 0) return AddText("tf_op", name);
  const auto [op, added] = ops_.try_emplace(work.name);
  if (added) op->second = KernelLabel(name);
  AddText("tf_op", op->second);
}

// The arrow is ours. XProf would draw its own between equal values of a stat correlation_id, but
// only in a file that has no steps. Messages have the even ids.
void ActivityWriter::AddLaunch(const JoinedActivity& activity, uint32_t rank) {
  if (!activity.has_arrow && !(activity.IsWork() && activity.call)) return;
  const auto id = static_cast<uint32_t>(activity.call ? activity.call->id : activity.id);
  AddNumber("launch", id);
  if (activity.has_arrow && detail_.fold_ns == 0) {
    AddNumber("flow", FlowValue(2 * (uint64_t{rank} << 32 | id) + 1, activity.IsCall()));
  }
}

void ActivityWriter::AddNumber(const char* name, uint64_t value, Argument::Kind kind) {
  arguments_.push_back({plane_->InternText(name), kind, value});
}

void ActivityWriter::AddText(const char* name, const std::string& text) {
  AddNumber(name, static_cast<uint64_t>(plane_->InternText(text)), Argument::Kind::kText);
}

}  // namespace libprof
