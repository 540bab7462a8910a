#include "preload/cuda/record_translator.h"

#include <algorithm>

#include "preload/cuda/driver.h"
#include "preload/cuda/pauses.h"
#include "preload/cuda/virtual_memory.h"

namespace libprof::cuda {
namespace {

// No process has as many. It keeps a record of junk from naming devices without end.
constexpr uint32_t kMaxDevices = 1024;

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
constexpr auto kPoolOperations =
    std::to_array<std::string_view>({"pool", "pool created", "pool destroyed", "pool trimmed"});
// By the upper half of the number; the compiler's is 1.
constexpr auto kOverheads = std::to_array<std::string_view>(
    {"driver overhead", "CUPTI flush", "CUPTI instrumentation", "CUPTI resources", "module loading",
     "lazy function loading", "command buffer full", "CUPTI buffer request",
     "unified memory set-up"});

template <typename Value, size_t kCount>
Value OrFirst(const std::array<Value, kCount>& values, size_t index) {
  return values[index < kCount ? index : 0];
}

template <typename Record>
constexpr bool kIsWork = requires(Record record) {
  record.stream;
};

}  // namespace

template <typename Work>
ActivityShape RecordTranslator::ShapeOf(const Work& work) {
  ActivityShape shape{{.kind = ActivityKind::kGraph,
                       .device = Device(work.device),
                       .stream = work.stream,
                       .graph = work.graph}};
  ActivityShape::Numbers& numbers = shape.numbers;
  if constexpr (std::is_same_v<Work, abi::Kernel>) {
    numbers.kind = ActivityKind::kKernel;
    numbers.grid = work.grid;
    numbers.block = work.block;
    numbers.registers = work.registers;
    numbers.static_shared_bytes = work.static_shared;
    numbers.dynamic_shared_bytes = work.dynamic_shared;
    if (work.name != nullptr) shape.name = work.name;
  } else if constexpr (std::is_same_v<Work, abi::Set>) {
    numbers.kind = ActivityKind::kSet;
    numbers.to_memory = OrFirst(kMemories, work.memory);
    numbers.bytes = work.bytes;
  } else if constexpr (requires { work.direction; }) {
    numbers.kind = ActivityKind::kCopy;
    numbers.variant = static_cast<uint8_t>(OrFirst(kDirections, work.direction));
    numbers.from_memory = OrFirst(kMemories, work.from_memory);
    numbers.to_memory = OrFirst(kMemories, work.to_memory);
    numbers.bytes = work.bytes;
  }
  if constexpr (std::is_same_v<Work, abi::PeerCopy>) {
    numbers.peer_plus_one =
        Device(work.to_device != work.device ? work.to_device : work.from_device) + 1;
  }
  return shape;
}

template <typename Work>
void RecordTranslator::Add(const Work& work, const CuptiClock::Span& span) {
  const ActivityShape shape = ShapeOf(work);
  Activity activity{span.begin_ns, span.duration_ns};
  if (work.graph == 0 || trusts_graph_ids_) {
    activity.id = work.correlation;
    if constexpr (requires { work.runtime_correlation; }) {
      if (work.runtime_correlation != work.correlation) activity.value = work.runtime_correlation;
    }
  }
  if constexpr (std::is_same_v<Work, abi::Kernel>) {
    // Only NCCL's need it. A mangled name starts with "_Z" and a length.
    if (work.graph != 0 && shape.name.substr(0, 10).find("nccl") != std::string_view::npos)
      activity.value = uint64_t{static_cast<uint32_t>(work.graph_node)} + 1;
  }
  progress_.NoteEnd(shape.numbers, work.correlation, span.End());
  recorder_.Add(shape, activity);
}

void RecordTranslator::Add(const abi::Api& call, const CuptiClock::Span& span) {
  using enum CallTable::Role;
  const bool runtime = call.kind == abi::Kind::kRuntime;
  const CallTable::Function& function =
      calls_.Of(runtime ? abi::Domain::kRuntime : abi::Domain::kDriver, call.callback);
  if (!function.is_traced || call.thread == own_thread_) return;
  const ActivityShape shape{
      {.kind = runtime ? ActivityKind::kRuntimeCall : ActivityKind::kDriverCall,
       .thread = call.thread,
       .result = call.result},
      function.name};
  const Activity activity{span.begin_ns, span.duration_ns, call.correlation};
  if (function.role == kPoll && (call.result == 0 || call.result == abi::kNotReady)) {
    return polls_.Add(shape, activity);
  }
  polls_.End(call.thread);
  if (function.role == kLaunch) progress_.NoteLaunch(call.correlation, span.begin_ns);
  if (function.role == kProfilerStart || function.role == kProfilerStop) {
    NoteProfilerCall(function.role == kProfilerStart, span.begin_ns);
  }
  recorder_.Add(shape, activity);
}

void RecordTranslator::Add(const abi::Memory& memory, const CuptiClock::Span& span) {
  if (virtual_memory::HasCounted(memory.correlation)) return;
  const MemoryKind kind = OrFirst(kMemories, memory.memory);
  // The host's memory is no sign that the rank uses the device that its record names.
  const bool on_device = kind == MemoryKind::kDevice || kind == MemoryKind::kManaged;
  recorder_.Add({{.kind = memory.operation == abi::kRelease ? ActivityKind::kRelease
                                                            : ActivityKind::kAllocation,
                  .to_memory = kind,
                  .device = on_device ? Device(memory.device) : 0,
                  .bytes = memory.bytes}},
                {span.begin_ns, 0, memory.correlation, memory.address});
}

void RecordTranslator::Add(const abi::MemoryPool& pool, const CuptiClock::Span& span) {
  recorder_.Add({{.kind = ActivityKind::kPool, .device = pool.device, .bytes = pool.bytes},
                 OrFirst(kPoolOperations, pool.operation)},
                {span.begin_ns, 0, pool.correlation, pool.address});
}

void RecordTranslator::Add(const abi::Overhead& overhead, const CuptiClock::Span& span) {
  const uint32_t thread = overhead.object_kind == abi::kOfThread ? overhead.thread : 0;
  if (thread == own_thread_) return;
  recorder_.Add(
      {{.kind = ActivityKind::kOverhead, .thread = thread},
       overhead.type == 1 ? "just-in-time compilation" : OrFirst(kOverheads, overhead.type >> 16)},
      {span.begin_ns, span.duration_ns});
}

void RecordTranslator::Translate(const abi::Kind* record) {
  try {
    abi::WithRecord(record, [this](const auto& own) {
      if (const std::optional<CuptiClock::Span> span = clock_.Place(abi::TimesOf(own))) {
        Add(own, *span);
      } else {
        ++status_.untimed;
      }
    });
  } catch (const std::bad_alloc&) {
    ++status_.dropped;
  }
}

bool RecordTranslator::AddUnfinished(const abi::Kind* record, uint64_t lent_ns) {
  bool added = false;
  abi::WithRecord(record, [&]<typename Record>(const Record& work) {
    if constexpr (kIsWork<Record>) {
      const ActivityShape shape = ShapeOf(work);
      added = progress_.IsAhead(shape.numbers, work.correlation);
      if (added) progress_.AddUnfinished(shape, work.correlation, lent_ns);
    }
  });
  return added;
}

void RecordTranslator::EndRound() {
  polls_.EndAll();
  progress_.Report(status_);
  for (const uint32_t ordinal : virtual_memory::Devices()) Device(ordinal);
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

}  // namespace libprof::cuda
