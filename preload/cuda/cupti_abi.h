// What we use of CUPTI. Each record is the start that all releases of CUDA 12 and 13 share, so one
// binary reads them all, and builds with no toolkit. Tests hold it against the real headers.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>

namespace libprof::cuda::abi {

inline constexpr int kSuccess = 0;
inline constexpr int kUnknownError = 999;
inline constexpr int kMaxLimitReached = 12;
inline constexpr int kMultipleSubscribers = 39;

inline constexpr uint32_t kFlushForced = 1;
inline constexpr int kSystemThreadIds = 1;

enum class Domain : uint32_t { kDriver = 1, kRuntime = 2, kResource = 3, kState = 6 };
inline constexpr int kApiEnter = 0;
inline constexpr uint32_t kNotReady = 600;  // Of the driver and of the runtime.

struct Callback {
  Domain domain;
  uint32_t id;

  bool operator==(const Callback&) const = default;
};
// cudaDeviceReset, cuCtxDestroy_v2 and cuDevicePrimaryCtxReset_v2. A primary context's release is
// not among them: it mostly lowers a count, and UCX makes one at each copy.
inline constexpr auto kContextEnders = std::to_array<Callback>(
    {{Domain::kRuntime, 164}, {Domain::kDriver, 322}, {Domain::kDriver, 545}});
inline constexpr Callback kContextEnds{Domain::kResource, 2};
inline constexpr Callback kFatalError{Domain::kState, 1};
inline constexpr auto kProfilerStarts =
    std::to_array<Callback>({{Domain::kRuntime, 171}, {Domain::kDriver, 308}});
inline constexpr auto kProfilerStops =
    std::to_array<Callback>({{Domain::kRuntime, 172}, {Domain::kDriver, 309}});

inline constexpr Callback kMemCreate{Domain::kDriver, 549};
inline constexpr Callback kMemRelease{Domain::kDriver, 550};
inline constexpr Callback kMemMap{Domain::kDriver, 551};
inline constexpr Callback kMemUnmap{Domain::kDriver, 552};
inline constexpr Callback kMemRetain{Domain::kDriver, 565};
inline constexpr std::array kVirtualMemoryCalls{kMemCreate, kMemRelease, kMemMap, kMemUnmap,
                                                kMemRetain};

// CUmemAllocationProp.
struct AllocationProperties {
  int type;
  int handle_types;
  int location_type;
  uint32_t device;
};
inline constexpr int kOnDevice = 1;

// A function whose first parameter is where it leaves the address, and whose second is the size.
struct Allocator : Callback {
  bool is_pitched = false;  // Instead the third and the fourth are a width and a height.
};
inline constexpr auto kAllocators = std::to_array<Allocator>({
    {{Domain::kRuntime, 20}},        // cudaMalloc
    {{Domain::kRuntime, 21}, true},  // cudaMallocPitch
    {{Domain::kRuntime, 206}},       // cudaMallocManaged
    {{Domain::kRuntime, 373}},       // cudaMallocAsync, and its form for per-thread streams
    {{Domain::kRuntime, 374}},
    {{Domain::kRuntime, 391}},  // cudaMallocFromPoolAsync, likewise
    {{Domain::kRuntime, 392}},
    {{Domain::kDriver, 243}},  // The driver's forms of all those
    {{Domain::kDriver, 244}, true},
    {{Domain::kDriver, 371}},
    {{Domain::kDriver, 598}},
    {{Domain::kDriver, 599}},
    {{Domain::kDriver, 611}},
    {{Domain::kDriver, 612}},
    {kMemCreate},  // It leaves a handle.
});

struct CallbackData {
  int site;
  const char* function;
  const uint64_t* parameters;  // Where the first few are all pointers and sizes.
  const uint32_t* result;
  std::array<uint64_t, 4> unused;
  uint32_t correlation;
};

struct StateData {
  int result;
};

enum class Kind : uint32_t {
  kCopy = 1,
  kSet = 2,
  kDriver = 4,
  kRuntime = 5,
  kConcurrentKernel = 10,
  kOverhead = 17,
  kPeerCopy = 22,
  kMemory = 49,
  kMemoryPool = 50,
  kGraph = 51,
};

struct Api {
  Kind kind;
  uint32_t callback;
  uint64_t start;
  uint64_t end;
  uint32_t process;
  uint32_t thread;
  uint32_t correlation;
  uint32_t result;
};

struct Kernel {
  Kind kind;
  uint16_t configuration;
  uint16_t registers;
  uint64_t caches;
  uint64_t start;
  uint64_t end;
  uint64_t completed;
  uint32_t device;
  uint32_t context;
  uint32_t stream;
  std::array<uint32_t, 3> grid;
  std::array<uint32_t, 3> block;
  uint32_t static_shared;
  uint32_t dynamic_shared;
  std::array<uint32_t, 2> local_memory;
  uint32_t correlation;
  int64_t grid_id;
  const char* name;
  std::array<uint64_t, 4> unused;
  uint64_t graph_node;  // Its graph's id is in the upper half.
  uint32_t shared_limit;
  uint32_t graph;
};

struct Copy {
  Kind kind;
  uint8_t direction;
  uint8_t from_memory;
  uint8_t to_memory;
  uint64_t bytes;
  uint64_t start;
  uint64_t end;
  uint32_t device;
  uint32_t context;
  uint32_t stream;
  uint32_t correlation;
  uint32_t runtime_correlation;
  std::array<uint64_t, 2> unused;
  uint32_t graph;
};

struct PeerCopy {
  Kind kind;
  uint8_t direction;
  uint8_t from_memory;
  uint8_t to_memory;
  uint64_t bytes;
  uint64_t start;
  uint64_t end;
  uint32_t device;
  uint32_t context;
  uint32_t stream;
  uint32_t from_device;
  uint32_t from_context;
  uint32_t to_device;
  uint32_t to_context;
  uint32_t correlation;
  std::array<uint64_t, 2> unused;
  uint32_t graph;
};

struct Set {
  Kind kind;
  uint32_t value;
  uint64_t bytes;
  uint64_t start;
  uint64_t end;
  uint32_t device;
  uint32_t context;
  uint32_t stream;
  uint32_t correlation;
  uint16_t flags;
  uint16_t memory;
  std::array<uint64_t, 2> unused;
  uint32_t graph;
};

struct Graph {
  Kind kind;
  uint32_t correlation;
  uint64_t start;
  uint64_t end;
  uint32_t device;
  uint32_t graph;
  uint32_t context;
  uint32_t stream;
};

inline constexpr uint32_t kRelease = 2;

struct Memory {
  Kind kind;
  uint32_t operation;
  uint32_t memory;
  uint32_t correlation;
  uint64_t address;
  uint64_t bytes;
  uint64_t time;
  uint64_t caller;
  uint32_t process;
  uint32_t device;
};

struct MemoryPool {
  Kind kind;
  uint32_t operation;
  uint32_t type;
  uint32_t correlation;
  uint32_t process;
  uint32_t device;
  size_t kept_bytes;
  uint64_t address;
  uint64_t bytes;
  uint64_t threshold;
  uint64_t time;
};

inline constexpr uint32_t kOfThread = 2;

struct Overhead {
  Kind kind;
  uint32_t type;
  uint32_t object_kind;
  uint32_t process;
  uint32_t thread;
  uint64_t start;
  uint64_t end;
};

// Calls `visit` with the record as its own type. One of another kind is left alone.
template <typename Visit>
void WithRecord(const Kind* record, Visit visit) {
  switch (*record) {
    case Kind::kRuntime:
    case Kind::kDriver:
      return visit(*reinterpret_cast<const Api*>(record));
    case Kind::kConcurrentKernel:
      return visit(*reinterpret_cast<const Kernel*>(record));
    case Kind::kCopy:
      return visit(*reinterpret_cast<const Copy*>(record));
    case Kind::kPeerCopy:
      return visit(*reinterpret_cast<const PeerCopy*>(record));
    case Kind::kSet:
      return visit(*reinterpret_cast<const Set*>(record));
    case Kind::kGraph:
      return visit(*reinterpret_cast<const Graph*>(record));
    case Kind::kMemory:
      return visit(*reinterpret_cast<const Memory*>(record));
    case Kind::kMemoryPool:
      return visit(*reinterpret_cast<const MemoryPool*>(record));
    case Kind::kOverhead:
      return visit(*reinterpret_cast<const Overhead*>(record));
  }
}

// By CUPTI's clock.
struct Times {
  uint64_t start = 0;
  uint64_t end = 0;

  bool operator==(const Times&) const = default;
};

template <typename Record>
Times TimesOf(const Record& record) {
  if constexpr (requires { record.time; }) {
    return {record.time, record.time};
  } else {
    return {record.start, record.end};
  }
}

}  // namespace libprof::cuda::abi
