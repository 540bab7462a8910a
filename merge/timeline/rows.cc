#include "merge/timeline/rows.h"

#include <fmt/format.h>

#include "merge/base/formatter.h"
#include "merge/report/gpu_formatter.h"
#include "proto/training.h"

namespace libprof {
namespace {

// Past this many, events overlap on the last.
constexpr size_t kMaxLevels = 64;

std::string HostLabel(const RankTrace& rank) {
  if (rank.child_of) return fmt::format("{}, child of rank {}", rank.process.host, *rank.child_of);
  if (rank.process.world == 0) return rank.process.host;
  return fmt::format("{}, spawned rank {}", rank.process.host, rank.process.rank - rank.first_rank);
}

// From these XProf works out the GPU's peaks.
void DescribeModel(const DeviceInfo& device, TimelinePlane& plane) {
  const auto add = [&](const char* name, uint64_t value, Argument::Kind kind) {
    plane.AddProperty({plane.InternText(name), kind, value});
  };
  add("device_vendor", plane.InternText("Nvidia"), Argument::Kind::kText);
  if (!device.name.empty())
    add("gpu_device_name", plane.InternText(device.name), Argument::Kind::kText);
  if (device.processors != 0) {
    add("compute_cap_major", device.capability_major, Argument::Kind::kSigned);
    add("compute_cap_minor", device.capability_minor, Argument::Kind::kSigned);
    add("core_count", device.processors, Argument::Kind::kSigned);
    add("clock_rate", device.clock_khz, Argument::Kind::kSigned);
    add("memory_bandwidth", device.memory_bytes_per_s, Argument::Kind::kUnsigned);
  }
}

bool IsOfTracedThread(RankRows::Kind kind) {
  using Kind = RankRows::Kind;
  return kind != Kind::kStream && kind != Kind::kFunctions && kind != Kind::kIo;
}

}  // namespace

std::string DomainLabel(const std::string& domain) {
  if (domain == kPhaseDomain) return "phases";
  if (domain == kTorchDomain || domain == kTorchOpsDomain) return domain;
  return domain.empty() ? "NVTX" : "NVTX " + domain;
}

TimelinePlane& DevicePlanes::Of(uint32_t device) {
  TimelinePlane*& plane = planes_[device];
  if (plane != nullptr) return *plane;
  const Device& own = run_.devices[device];
  plane =
      &part_.AddPlane(WrittenPlane::Kind::kDevice,
                      fmt::format("{}, {}, {}", Ranks(RanksOf(run_, own)), own.host, NameOf(own)));
  DescribeModel(own.info, *plane);
  return *plane;
}

TimelineRow& RowStack::Place(TimelinePlane& plane, int64_t begin_ns, int64_t end_ns,
                             bool may_nest) {
  for (Level& level : levels_) {
    std::vector<int64_t>& ends = level.open_ends_ns;
    while (!ends.empty() && ends.back() <= begin_ns) ends.pop_back();
    if (!ends.empty() && (!may_nest || end_ns > ends.back())) continue;
    ends.push_back(end_ns);
    return level.row;
  }
  if (levels_.size() < kMaxLevels) levels_.push_back({plane.NewRow(kind_), {end_ns}});
  return levels_.back().row;
}

TimelineRow& RankRows::OfCalls(const ThreadTrace& thread) {
  mpi_threads_.insert(thread.os_thread_id);
  return rows_[{false, thread.os_thread_id, Kind::kMpi, thread.index}].AddRow(planes_.host());
}

uint32_t RankRows::OwnerFor(uint32_t thread) {
  // NCCL starts a thread for each group of a nonblocking communicator.
  constexpr size_t kMaxOtherThreads = 64;
  const bool is_known = thread == rank_.process.pid || thread_names_.contains(thread) ||
                        mpi_threads_.contains(thread) || other_threads_.contains(thread);
  if (is_known) return thread;
  if (other_threads_.size() == kMaxOtherThreads) return kLaterThreads;
  other_threads_.insert(thread);
  return thread;
}

TimelineRow& RankRows::Place(const Key& key, int64_t begin_ns, int64_t end_ns) {
  const bool stream = key.kind == Kind::kStream;
  const RowKind kind = stream || IsOfTracedThread(key.kind) ? RowKind::kSlices : RowKind::kSamples;
  return rows_.try_emplace({stream, key.owner, key.kind, key.part}, kind)
      .first->second.Place(stream ? planes_.Of(key.owner) : planes_.host(), begin_ns, end_ns,
                           !stream);
}

std::string RankRows::Title(const Order& order, std::map<uint32_t, uint32_t>& numbers,
                            bool numbered) const {
  const auto& [stream, owner, kind, part] = order;
  std::string title = fmt::format("rank {}", rank_.process.rank);
  if (owner == kLaterThreads) {
    title += " later threads";
  } else if (numbered || numbers[owner] != 0) {
    title += fmt::format(" thread {}", kind == Kind::kMpi ? part : numbers[owner]);
  }
  if (const auto name = thread_names_.find(owner); name != thread_names_.end()) {
    title += fmt::format(" \"{}\"", catalog_.text(name->second));
  }
  if (kind == Kind::kRanges) title += " " + DomainLabel(catalog_.text(part));
  if (kind == Kind::kNccl) title += " NCCL";
  if (kind == Kind::kCuda) title += " CUDA";
  if (kind == Kind::kOpenMp) title += part != 0 ? " OpenMP totals" : " OpenMP";
  if (kind == Kind::kFunctions) title += " functions";
  if (kind == Kind::kIo) title += " I/O";
  if (kind == Kind::kGaps) title += " gaps";
  return title;
}

void RankRows::Finish() {
  // Threads keep the numbers that they have in MPI, and the others follow.
  std::map<uint32_t, uint32_t> numbers;
  uint32_t threads = 0;
  for (const ThreadTrace& thread : rank_.threads) {
    numbers.emplace(thread.os_thread_id, thread.index);
    threads = thread.index + 1;
  }
  // Those that were only sampled come last, since they differ from one launch to the next.
  for (const auto& [order, levels] : rows_) {
    const auto& [stream, owner, kind, part] = order;
    if (IsOfTracedThread(kind) && numbers.emplace(owner, threads).second) ++threads;
  }
  const bool numbered = numbers.size() > 1 || rank_.threads.size() > 1;
  std::vector<std::pair<uint32_t, Order>> shown;
  for (const auto& [order, levels] : rows_) {
    const auto& [stream, owner, kind, part] = order;
    if (!stream && numbers.emplace(owner, threads).second) ++threads;
    shown.emplace_back(stream || kind == Kind::kMpi ? part : numbers[owner], order);
  }
  std::ranges::sort(shown);

  for (const auto& [number, order] : shown) {
    const auto& [stream, owner, kind, part] = order;
    RowStack& levels = rows_[order];
    for (size_t level = 0; level < levels.size(); ++level) {
      const std::string further = level != 0 ? fmt::format(" +{}", level) : "";
      // XProf knows a stream's row by its first word.
      const std::string name =
          stream ? fmt::format("Stream #{}{} (rank {})", part, further, rank_.process.rank)
                 : fmt::format("{}{} ({})", Title(order, numbers, numbered), further,
                               HostLabel(rank_));
      (stream ? planes_.Of(owner) : planes_.host())
          .AddRow(levels.Take(level), name, rank_.process.rank);
    }
  }
}

}  // namespace libprof
