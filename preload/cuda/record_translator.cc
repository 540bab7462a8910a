#include "preload/cuda/record_translator.h"

#include <algorithm>

#include "collector/clock.h"
#include "preload/cuda/driver.h"

namespace libprof::cuda {
namespace {

// How far outside the time that we have traced a record's own may lie.
constexpr uint64_t kLeewayNs = 1'000'000'000;
// A smaller change in the clocks' offset is the noise of reading them.
constexpr int64_t kStepNs = 2000;
// No process has as many. It keeps a record of junk from naming devices without end.
constexpr uint32_t kMaxDevices = 1024;

// They only read the calling thread's state, and some programs make millions.
constexpr auto kUntracedCalls = std::to_array<std::string_view>(
    {"cuCtxGetCurrent", "cuCtxGetDevice", "cuGetProcAddress", "cuGetProcAddress_v2",
     "cuPointerGetAttribute", "cuPointerGetAttributes", "cudaGetDevice", "cudaGetLastError",
     "cudaPeekAtLastError", "__cudaPushCallConfiguration", "__cudaPopCallConfiguration"});

// All these are by CUPTI's numbers. An array counts as device memory.
constexpr auto kDirections = [] {
  using enum Direction;
  return std::array{kUnknown,        kHostToDevice,   kDeviceToHost,   kHostToDevice,
                    kDeviceToHost,   kDeviceToDevice, kDeviceToDevice, kDeviceToDevice,
                    kDeviceToDevice, kHostToHost,     kPeerToPeer};
}();
constexpr auto kMemories = [] {
  using enum MemoryKind;
  return std::array{kUnknown, kPageable, kPinned, kDevice, kDevice, kManaged, kDevice, kManaged};
}();
constexpr auto kSynchronisations =
    std::to_array<std::string_view>({"synchronise", "event synchronise", "stream waits for event",
                                     "stream synchronise", "context synchronise"});
constexpr auto kPoolOperations =
    std::to_array<std::string_view>({"pool", "pool created", "pool destroyed", "pool trimmed"});
// By the upper half of the number; the compiler's is 1.
constexpr auto kOverheads = std::to_array<std::string_view>(
    {"driver overhead", "CUPTI flush", "CUPTI instrumentation", "CUPTI resources", "module loading",
     "lazy function loading", "command buffer full", "CUPTI buffer request"});

template <typename Value, size_t kCount>
Value OrFirst(const std::array<Value, kCount>& values, size_t index) {
  return values[index < kCount ? index : 0];
}

// cudaLaunchKernel_v7000 is the cudaLaunchKernel of CUDA 7.
std::string_view WithoutRelease(std::string_view name) {
  const size_t mark = name.rfind("_v");
  const bool has_release = mark != std::string_view::npos && name.size() - mark >= 6 &&
                           name.find_first_not_of("0123456789", mark + 2) == std::string_view::npos;
  return has_release ? name.substr(0, mark) : name;
}

template <typename Record>
const Record& As(const abi::Kind* record) {
  return *reinterpret_cast<const Record*>(record);
}

}  // namespace

RecordTranslator::RecordTranslator(const Cupti& cupti, ActivityRecorder& recorder,
                                   GpuStatus& status)
    : cupti_(cupti), recorder_(recorder), status_(status) {
  MeasureClock();
  earliest_ns_ = latest_ns_ - std::min(latest_ns_, 2 * kLeewayNs);
}

void RecordTranslator::MeasureClock() {
  uint64_t best_spread = ~uint64_t{0};
  uint64_t offset_ns = offset_ns_;
  for (int attempt = 0; attempt < 4; ++attempt) {
    const uint64_t before = Clock::MonotonicNs();
    uint64_t theirs = 0;
    const bool read = cupti_.timestamp(&theirs) == abi::kSuccess;
    const uint64_t spread = Clock::MonotonicNs() - before;
    latest_ns_ = before + kLeewayNs;
    if (!read || spread >= best_spread) continue;
    best_spread = spread;
    offset_ns = before + spread / 2 - theirs;
  }
  if (std::abs(static_cast<int64_t>(offset_ns - offset_ns_)) > kStepNs) offset_ns_ = offset_ns;
}

void RecordTranslator::Translate(uint8_t* buffer, size_t valid_bytes) {
  if (valid_bytes == 0) return;
  MeasureClock();
  abi::Kind* record = nullptr;
  int result = abi::kSuccess;
  while ((result = cupti_.next_record(buffer, valid_bytes, &record)) == abi::kSuccess) {
    try {
      Dispatch(record);
    } catch (const std::bad_alloc&) {
      ++status_.dropped;
    }
  }
  // At a record that was never completed. What follows it cannot be found, or counted.
  if (result != abi::kMaxLimitReached) ++status_.untimed;
}

void RecordTranslator::Dispatch(const abi::Kind* record) {
  switch (*record) {
    case abi::Kind::kRuntime:
    case abi::Kind::kDriver:
      return Add(As<abi::Api>(record));
    case abi::Kind::kConcurrentKernel:
      return Add(As<abi::Kernel>(record));
    case abi::Kind::kCopy:
      return AddCopy(As<abi::Copy>(record), 0);
    case abi::Kind::kPeerCopy: {
      const auto& copy = As<abi::PeerCopy>(record);
      const uint32_t peer = copy.to_device != copy.device ? copy.to_device : copy.from_device;
      return AddCopy(copy, Device(peer) + 1);
    }
    case abi::Kind::kSet: {
      const auto& set = As<abi::Set>(record);
      return Add({{.kind = ActivityKind::kSet,
                   .to_memory = OrFirst(kMemories, set.memory),
                   .device = Device(set.device),
                   .stream = set.stream,
                   .graph = set.graph,
                   .bytes = set.bytes}},
                 set.start, set.end, set.correlation);
    }
    case abi::Kind::kGraph: {
      const auto& graph = As<abi::Graph>(record);
      return Add({{.kind = ActivityKind::kGraph,
                   .device = Device(graph.device),
                   .stream = graph.stream,
                   .graph = graph.graph}},
                 graph.start, graph.end, graph.correlation);
    }
    case abi::Kind::kSynchronisation: {
      const auto& wait = As<abi::Synchronisation>(record);
      return Add({{.kind = ActivityKind::kSynchronisation, .stream = wait.stream},
                  OrFirst(kSynchronisations, wait.type)},
                 wait.start, wait.end, wait.correlation);
    }
    case abi::Kind::kMemory:
      return Add(As<abi::Memory>(record));
    case abi::Kind::kMemoryPool: {
      const auto& pool = As<abi::MemoryPool>(record);
      return Add({{.kind = ActivityKind::kPool, .device = Device(pool.device), .bytes = pool.bytes},
                  OrFirst(kPoolOperations, pool.operation)},
                 pool.time, pool.time, pool.correlation, pool.address);
    }
    case abi::Kind::kOverhead: {
      const auto& overhead = As<abi::Overhead>(record);
      const uint32_t thread = overhead.object_kind == abi::kOfThread ? overhead.thread : 0;
      if (thread == own_thread_) return;
      return Add({{.kind = ActivityKind::kOverhead, .thread = thread},
                  overhead.type == 1 ? "just-in-time compilation"
                                     : OrFirst(kOverheads, overhead.type >> 16)},
                 overhead.start, overhead.end, 0);
    }
  }
}

void RecordTranslator::Add(const abi::Api& call) {
  const bool runtime = call.kind == abi::Kind::kRuntime;
  const std::string_view name =
      CallName(runtime ? abi::Domain::kRuntime : abi::Domain::kDriver, call.callback);
  if (name.empty() || call.thread == own_thread_) return;
  Add({{.kind = runtime ? ActivityKind::kRuntimeCall : ActivityKind::kDriverCall,
        .thread = call.thread,
        .result = call.result},
       name},
      call.start, call.end, call.correlation);
}

void RecordTranslator::Add(const abi::Kernel& kernel) {
  Add({{.kind = ActivityKind::kKernel,
        .device = Device(kernel.device),
        .stream = kernel.stream,
        .graph = kernel.graph,
        .grid = kernel.grid,
        .block = kernel.block,
        .registers = kernel.registers,
        .static_shared_bytes = kernel.static_shared,
        .dynamic_shared_bytes = kernel.dynamic_shared},
       kernel.name != nullptr ? kernel.name : ""},
      kernel.start, kernel.end, kernel.correlation);
}

template <typename Copy>
void RecordTranslator::AddCopy(const Copy& copy, uint32_t peer_plus_one) {
  uint64_t other_id = 0;
  if constexpr (requires { copy.runtime_correlation; }) {
    if (copy.runtime_correlation != copy.correlation) other_id = copy.runtime_correlation;
  }
  Add({{.kind = ActivityKind::kCopy,
        .variant = static_cast<uint8_t>(OrFirst(kDirections, copy.direction)),
        .from_memory = OrFirst(kMemories, copy.from_memory),
        .to_memory = OrFirst(kMemories, copy.to_memory),
        .device = Device(copy.device),
        .stream = copy.stream,
        .graph = copy.graph,
        .peer_plus_one = peer_plus_one,
        .bytes = copy.bytes}},
      copy.start, copy.end, copy.correlation, other_id);
}

void RecordTranslator::Add(const abi::Memory& memory) {
  Add({{.kind =
            memory.operation == abi::kRelease ? ActivityKind::kRelease : ActivityKind::kAllocation,
        .to_memory = OrFirst(kMemories, memory.memory),
        .device = Device(memory.device),
        .bytes = memory.bytes}},
      memory.time, memory.time, memory.correlation, memory.address);
}

void RecordTranslator::Add(const ActivityShape& shape, uint64_t start, uint64_t end,
                           uint32_t correlation, uint64_t value) {
  const uint64_t begin_ns = start + offset_ns_;
  const uint64_t end_ns = end + offset_ns_;
  if (start == 0 || end < start || begin_ns < earliest_ns_ || end_ns < begin_ns ||
      end_ns > latest_ns_) {
    ++status_.untimed;
    return;
  }
  recorder_.Add(shape, {begin_ns, end - start, correlation, value});
}

// The status is renewed at once, since the frame that first names the device may be the next to be
// written.
uint32_t RecordTranslator::Device(uint32_t ordinal) {
  if (ordinal < kMaxDevices &&
      std::ranges::find(status_.devices, ordinal, &DeviceInfo::ordinal) == status_.devices.end()) {
    status_.devices.push_back(DescribeDevice(ordinal));
    recorder_.SetStatus(status_);
  }
  return ordinal;
}

std::string_view RecordTranslator::CallName(abi::Domain domain, uint32_t id) {
  const uint64_t key = uint64_t{id} << 1 | (domain == abi::Domain::kRuntime ? 1 : 0);
  if (const auto known = call_names_.find(key); known != call_names_.end()) return known->second;
  const char* text = nullptr;
  std::string name = "CUDA call " + std::to_string(id);
  if (cupti_.callback_name(domain, id, &text) == abi::kSuccess && text != nullptr) {
    name = WithoutRelease(text);
  }
  if (std::ranges::count(kUntracedCalls, name) != 0) name.clear();
  return call_names_.emplace(key, std::move(name)).first->second;
}

}  // namespace libprof::cuda
