// What the test doubles of the CUDA driver, CUPTI and NCCL share. The driver's holds it all.
//
// The doubles follow our reading of NVIDIA's headers and sources, and prove no more than that.
// Where the real library is known to crash or hang, they abort and say why.
#pragma once

#include <cuda.h>
#include <cupti.h>

#include <array>
#include <string>
#include <string_view>

#pragma GCC visibility push(default)

// NOLINTNEXTLINE(readability-identifier-naming): the header has named it.
struct CUctx_st {
  uint32_t device;
  int users = 0;
};

namespace gpu_double {

// One thing that happened. Times are CUPTI's.
struct Record {
  CUpti_ActivityKind kind = CUPTI_ACTIVITY_KIND_INVALID;
  uint64_t begin = 0;
  uint64_t end = 0;
  uint32_t correlation = 0;
  uint32_t variant = 0;  // The callback's id, or the kind of copy, wait or operation.
  uint32_t thread = 0;
  uint32_t device = 0;
  uint32_t other_device = 0;
  uint32_t stream = 0;
  uint32_t graph = 0;
  uint32_t result = 0;
  uint64_t bytes = 0;
  uint64_t address = 0;
  CUpti_ActivityMemoryKind from = CUPTI_ACTIVITY_MEMORY_KIND_DEVICE;
  CUpti_ActivityMemoryKind to = CUPTI_ACTIVITY_MEMORY_KIND_DEVICE;
  const char* name = nullptr;  // It must last.
  std::array<int32_t, 3> grid{1, 1, 1};
  std::array<int32_t, 3> block{1, 1, 1};
  uint16_t registers = 16;
  int32_t static_shared = 0;
  int32_t dynamic_shared = 0;
  uint32_t node = 0;          // Of a kernel, in its graph.
  std::string_view captured;  // If not empty, the record as a real CUPTI laid it out.
};

// CUPTI's side.
struct Listener {
  void (*on_call)(CUpti_CallbackDomain domain, CUpti_CallbackId id, const CUpti_CallbackData& data);
  void (*on_record)(const Record& record);
  void (*on_context_end)();
  bool (*is_enabled)(CUpti_ActivityKind kind);
};
void Listen(const Listener* added);
void Emit(const Record& record);

// Whether the comma-separated list in GPU_DOUBLE has the word.
bool HasFault(const std::string& word);
[[noreturn]] void Crash(const char* why);

uint64_t Now();
// The cycle counter at that time, for a profiler that gives CUPTI a clock of its own.
inline uint64_t TicksAt(uint64_t time) { return 3 * (time - (uint64_t{1} << 60)); }
void SleepUntil(uint64_t time);
uint32_t NextCorrelation();
uint32_t ThisThread();

// A call of the driver or the runtime, for as long as it lives. One inside another shares its id.
class Call {
 public:
  Call(CUpti_CallbackDomain domain, CUpti_CallbackId id, const void* parameters = nullptr);
  Call(const Call&) = delete;
  Call& operator=(const Call&) = delete;
  ~Call();

  Record record;

 private:
  void CallBack(CUpti_ApiCallbackSite site);

  CUpti_CallbackDomain domain_;
  const void* parameters_;
  bool outermost_;
};

// A kernel that runs for that long or, with `until`, from its start until the time that `until`
// returns. Its name must last.
struct Kernel {
  const char* name;
  uint64_t duration_ns;
  uint64_t (*until)(uint64_t begin, void* context) = nullptr;
  void* context = nullptr;

  CUfunction function() { return reinterpret_cast<CUfunction>(this); }
};

bool IsCapturing(CUstream stream);

// Of all its GPUs.
uint64_t AllocatedBytes();

// For the driver's own parts.
uint32_t CurrentDevice();
uint32_t OpenCorrelation();
// Puts a copy or a memset on a stream.
void Move(Record work, bool waits, CUstream given = nullptr);

}  // namespace gpu_double

#define TRACED(function) Call call(CUPTI_CB_DOMAIN_DRIVER_API, CUPTI_DRIVER_TRACE_CBID_##function)
// With the parameters that a callback is given.
#define TRACED_WITH(function, ...)                 \
  const function##_params parameters{__VA_ARGS__}; \
  Call call(CUPTI_CB_DOMAIN_DRIVER_API, CUPTI_DRIVER_TRACE_CBID_##function, &parameters)

// Not every installation has their header.
extern "C" CUresult cuProfilerStart();  // NOLINT(readability-identifier-naming)
extern "C" CUresult cuProfilerStop();   // NOLINT(readability-identifier-naming)

#pragma GCC visibility pop
