#include "merge/match/launches.h"

#include <utility>

#include "proto/training.h"

namespace libprof {
namespace {

constexpr int64_t kAheadNs = 500'000'000;
constexpr size_t kMaxAhead = size_t{1} << 14;
// A GPU's queues hold far less.
constexpr size_t kMaxLaunches = size_t{1} << 17;
constexpr size_t kMaxPending = size_t{1} << 15;
constexpr size_t kMaxKernelsOfGroup = 64;

}  // namespace

LaunchJoiner::LaunchJoiner(const RankTrace& rank, ReadContext& context, Sink sink)
    : rank_(rank),
      catalog_(context.catalog),
      sink_(std::move(sink)),
      graphs_(rank, context.catalog),
      reader_(rank, context),
      launching_calls_(kMaxLaunches),
      other_calls_(2 * kMaxAhead),
      launch_of_call_(kMaxPending) {}

bool LaunchJoiner::Next() {
  ReadAhead();
  if (ahead_.empty()) {
    PassOn(0);
    return false;
  }
  static_cast<RunActivity&>(activity_) = ahead_.front().activity;
  activity_.has_arrow = ahead_.front().has_arrow;
  activity_.acting_thread = ahead_.front().acting_thread;
  ahead_.pop_front();
  Join();
  return true;
}

void LaunchJoiner::ReadAhead() {
  for (RunActivity read;
       ahead_.size() < kMaxAhead &&
       (ahead_.size() < 2 ||
        ahead_.back().activity.begin_ns - ahead_.front().activity.begin_ns < kAheadNs) &&
       reader_.Next(read);) {
    if (read.shape.kind == ActivityKind::kNcclLaunch) {
      NoteLaunch(read);
      continue;
    }
    if (read.shape.kind == ActivityKind::kNcclOperation) NoteOperation(read);
    if (read.shape.kind == ActivityKind::kRange && rank_.activities.TracesGpu()) NoteRange(read);
    const uint32_t acting_thread =
        read.IsCall() && read.begin_ns < backward_end_ns_ ? backward_thread_ : read.shape.thread;
    ahead_.push_back(
        {read, read.IsCall() && read.id != 0 && NoteCall(read, acting_thread), acting_thread});
  }
}

void LaunchJoiner::NoteRange(const RunActivity& range) {
  ranges_[range.shape.thread].Open(range.begin_ns, {range.name, range.detail, range.end_ns});
  if (catalog_.text(range.name) == NameOf(Phase::kBackward) &&
      catalog_.text(range.detail) == kPhaseDomain) {
    backward_thread_ = range.shape.thread;
    backward_end_ns_ = range.end_ns;
  }
}

// The acting thread's ranges enclose those of the thread that works for it.
OpenRanges::Path LaunchJoiner::RangesAt(uint32_t thread, uint32_t acting_thread, int64_t ns) {
  const auto open = ranges_.find(thread);
  OpenRanges::Path own = open != ranges_.end() ? open->second.At(ns) : nullptr;
  if (acting_thread == thread) return own;
  const OpenRanges::Path& outer = ranges_[acting_thread].At(ns);
  if (!own || !outer) return own ? own : outer;
  std::vector<OpenRanges::Range> both = *outer;
  both.insert(both.end(), own->begin(), own->end());
  return std::make_shared<const std::vector<OpenRanges::Range>>(std::move(both));
}

// The driver's call inside one of the runtime's may have the same id. The outer one then counts.
bool LaunchJoiner::NoteCall(const RunActivity& call, uint32_t acting_thread) {
  const CudaInfo& traits = catalog_.CudaInfoOf(call.name);
  if (traits.launches_kernel && !rank_.activities.memberships.empty()) {
    std::deque<KernelCall>& calls = kernel_calls_[call.shape.thread];
    if (!calls.empty() && call.end_ticks <= calls.back().end_ticks) calls.pop_back();
    if (calls.size() > kMaxKernelsOfGroup) calls.pop_front();
    calls.push_back({call.id, call.begin_ticks, call.end_ticks});
  }
  KnownCall known{{call.id, call.shape.thread, call.begin_ns, call.end_ns}};
  known.acting_thread = acting_thread;
  if (traits.launches_work) known.ranges = RangesAt(known.thread, acting_thread, call.begin_ns);
  return (traits.launches_work ? launching_calls_ : other_calls_).Add(call.id, known) &&
         traits.launches_work;
}

void LaunchJoiner::NoteLaunch(const RunActivity& launch) {
  const std::deque<KernelCall>& calls = kernel_calls_[launch.shape.thread];
  const uint32_t kernels = launch.shape.members;
  if (calls.empty()) return;
  size_t back = 1;
  if (kernels != 0) {
    // By its middle, since the call's times are from another clock.
    const auto inside = std::ranges::count_if(calls, [&](const KernelCall& call) {
      return call.begin_ticks / 2 + call.end_ticks / 2 >= launch.begin_ticks - launch.value;
    });
    const uint32_t kernel = launch.shape.member_plus_one - 1;
    if (inside != kernels || kernel >= kernels) return;
    back = kernels - kernel;
  }
  launch_of_call_.Add(calls[calls.size() - back].id, launch.id);
}

void LaunchJoiner::NoteOperation(const RunActivity& operation) {
  const uint32_t capture = operation.shape.graph;
  if (graphs_.IsReplayed(capture)) return;
  const uint64_t launch = rank_.activities.TracesGpu() && capture == 0 ? operation.id : 0;
  if (launch != 0) by_launch_.emplace(launch, passed_on_ + pending_.size());
  pending_.push_back({OperationOf(operation), launch});
  PassOn(kMaxPending);
}

void LaunchJoiner::Join() {
  JoinedActivity& own = activity_;
  own.call.reset();
  own.operations.clear();
  const bool is_kernel = own.shape.kind == ActivityKind::kKernel;
  own.is_nccl_kernel = is_kernel && catalog_.CudaInfoOf(own.name).is_nccl_kernel;
  own.communicates = is_kernel && catalog_.CudaInfoOf(own.name).Communicates();
  if (own.shape.kind < ActivityKind::kKernel || own.shape.kind > ActivityKind::kPool) return;

  // A copy names the runtime's call apart from the driver's.
  KnownCall* call = own.shape.kind == ActivityKind::kCopy && own.value != 0
                        ? launching_calls_.Find(own.value)
                        : nullptr;
  if (call == nullptr) call = launching_calls_.Find(own.id);
  own.has_arrow = own.IsWork() && call != nullptr && !std::exchange(call->joined, true);
  if (call == nullptr) call = other_calls_.Find(own.id);
  if (call != nullptr) own.call = static_cast<const JoinedActivity::Call&>(*call);
  if (own.is_nccl_kernel) own.shape.graph != 0 ? TieReplay() : TieOperations();
}

void LaunchJoiner::TieOperations() {
  const uint64_t* launch = launch_of_call_.Find(activity_.id);
  if (launch == nullptr) return;
  const auto [first, last] = by_launch_.equal_range(*launch);
  for (auto entry = first; entry != last; ++entry) {
    activity_.operations.push_back(pending_[entry->second - passed_on_].operation);
  }
  ShareKernel();
  auto tied = activity_.operations.begin();
  for (auto entry = first; entry != last; ++entry) pending_[entry->second - passed_on_] = {*tied++};
  by_launch_.erase(first, last);
  PassOn(kMaxPending);
}

void LaunchJoiner::TieReplay() {
  activity_.operations = graphs_.OperationsOfNext(activity_);
  ShareKernel();
  for (NcclOperation& operation : activity_.operations) {
    operation.called_ticks = activity_.begin_ticks;
    pending_.push_back({operation});
  }
  PassOn(kMaxPending);
}

// Gives the kernel in hand to its operations.
void LaunchJoiner::ShareKernel() {
  std::array<double, 2> bytes{};  // Received, and all else.
  const auto total = [&](const NcclOperation& operation) -> double& {
    return bytes.at(operation.function == NcclFunction::kReceive ? 0 : 1);
  };
  for (const NcclOperation& operation : activity_.operations) {
    total(operation) += static_cast<double>(operation.bytes);
  }
  for (NcclOperation& operation : activity_.operations) {
    operation.has_kernel = true;
    operation.begin_ticks = activity_.begin_ticks;
    operation.end_ticks = activity_.end_ticks;
    operation.kernel_ns = activity_.duration_ns;
    operation.device = activity_.shape.device;
    operation.stream = activity_.shape.stream;
    const auto own = static_cast<double>(operation.bytes);
    operation.transfer_share = own / std::max(total(operation), 1.0);
    operation.wait_share = own / std::max(bytes[0] + bytes[1], 1.0);
  }
}

// Those at the front that wait for nothing, and as many more as leave `keep`.
void LaunchJoiner::PassOn(size_t keep) {
  while (!pending_.empty() && (pending_.front().launch == 0 || pending_.size() > keep)) {
    const Pending& first = pending_.front();
    // Of equal keys, the one that was added first comes first.
    if (first.launch != 0) by_launch_.erase(by_launch_.lower_bound(first.launch));
    if (sink_) sink_(first.operation);
    pending_.pop_front();
    ++passed_on_;
  }
}

}  // namespace libprof
