// Stands in for libcuda.so.1. Its GPUs' memory is the host's, and their work is done at once but
// takes time on its stream. GPU_DOUBLE_DEVICES lists the GPUs that the process sees, as in "2,3".

#include <dlfcn.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <algorithm>
#include <atomic>
#include <cstring>
#include <functional>
#include <map>
#include <mutex>
#include <sstream>
#include <thread>
#include <utility>
#include <vector>

#include "tests/gpu/double.h"

// NOLINTBEGIN(readability-identifier-naming): the header has named these.
struct CUctx_st {
  uint32_t device;
};
struct CUgraph_st {
  std::vector<std::function<void(CUstream, uint32_t)>> nodes;
};
struct CUstream_st {
  uint32_t id;
  uint32_t device;
  uint64_t free_at = 0;
  CUgraph_st* capture = nullptr;
};
// NOLINTEND(readability-identifier-naming)

namespace gpu_double {
namespace {

constexpr uint64_t kLatencyNs = 5000;
constexpr uint64_t kBytesPerNs = 10;
constexpr const char* kAddSymbol = "_Z11libprof_addPjj";

std::atomic<const Listener*> listener = nullptr;
thread_local uint32_t open_correlation = 0;
thread_local uint32_t current_device = 0;

struct Machine {
  std::recursive_mutex mutex;
  std::vector<int> devices;
  std::vector<CUstream> streams;  // The first are the devices' default ones.
  std::map<CUdeviceptr, size_t> allocations;
};

Machine& TheMachine() {
  static Machine& machine = *[] {
    auto* made = new Machine;
    const char* list = std::getenv("GPU_DOUBLE_DEVICES");
    std::istringstream numbers(list != nullptr ? list : "0,1");
    for (std::string number; std::getline(numbers, number, ',');) {
      made->streams.push_back(new CUstream_st{7, static_cast<uint32_t>(made->devices.size())});
      made->devices.push_back(std::stoi(number));
    }
    return made;
  }();
  return machine;
}

CUstream OrDefault(CUstream stream) {
  return stream != nullptr ? stream : TheMachine().streams.at(current_device);
}

uint64_t Begin(CUstream stream) { return std::max(Now() + kLatencyNs, stream->free_at); }

void Run(CUstream stream, Record work) {
  work.correlation = open_correlation;
  work.device = stream->device;
  work.stream = stream->id;
  stream->free_at = work.end;
  if (work.graph == 0 || listener == nullptr ||
      !listener.load()->is_enabled(CUPTI_ACTIVITY_KIND_GRAPH_TRACE)) {
    Emit(work);
  }
}

void Move(Record work, bool waits) {
  CUstream stream = OrDefault(nullptr);
  work.begin = Begin(stream);
  work.end = work.begin + 1000 + work.bytes / kBytesPerNs;
  Run(stream, work);
  if (waits) SleepUntil(work.end);
}

void Wait(CUpti_ActivitySynchronizationType type, uint32_t stream, uint64_t until) {
  const uint64_t begin = Now();
  SleepUntil(until);
  Emit({CUPTI_ACTIVITY_KIND_SYNCHRONIZATION, begin, Now(), open_correlation,
        static_cast<uint32_t>(type), 0, 0, 0, stream});
}

void NoteMemory(CUpti_ActivityKind kind, int operation, CUdeviceptr address, size_t bytes) {
  const uint64_t now = Now();
  Emit({.kind = kind,
        .begin = now,
        .end = now,
        .correlation = open_correlation,
        .variant = static_cast<uint32_t>(operation),
        .device = current_device,
        .bytes = bytes,
        .address = address});
}

void* Host(CUdeviceptr address) { return reinterpret_cast<void*>(address); }

}  // namespace

void Listen(const Listener* added) { listener = added; }

void Emit(const Record& record) {
  if (const Listener* known = listener) known->on_record(record);
}

bool HasFault(const std::string& word) {
  const char* list = std::getenv("GPU_DOUBLE");
  return list != nullptr &&
         ("," + std::string(list) + ",").find("," + word + ",") != std::string::npos;
}

void Crash(const char* why) {
  std::fprintf(stderr, "GPU double: %s\n", why);
  std::abort();
}

uint64_t Now() {
  // As under WSL, where CUPTI's clock is neither of the usual two.
  static const uint64_t offset = HasFault("odd_clock") ? 123'456'789'000 : 0;
  timespec time{};
  clock_gettime(CLOCK_REALTIME, &time);
  return static_cast<uint64_t>(time.tv_sec * 1'000'000'000 + time.tv_nsec) + offset;
}

void SleepUntil(uint64_t time) {
  for (uint64_t now = Now(); now < time; now = Now()) {
    std::this_thread::sleep_for(std::chrono::nanoseconds(time - now));
  }
}

uint32_t NextCorrelation() {
  static std::atomic<uint32_t> correlations = 0;
  return ++correlations;
}

uint32_t ThisThread() { return static_cast<uint32_t>(syscall(SYS_gettid)); }

Call::Call(CUpti_CallbackDomain domain, CUpti_CallbackId id, const void* parameters)
    : record{.variant = id},
      domain_(domain),
      parameters_(parameters),
      outermost_(open_correlation == 0) {
  if (outermost_) open_correlation = NextCorrelation();
  CallBack(CUPTI_API_ENTER);
  const bool runtime = domain == CUPTI_CB_DOMAIN_RUNTIME_API;
  record = {runtime ? CUPTI_ACTIVITY_KIND_RUNTIME : CUPTI_ACTIVITY_KIND_DRIVER,
            Now(),
            0,
            open_correlation,
            id,
            ThisThread()};
  while (Now() < record.begin + 2000) {  // No real call is quicker.
  }
}

Call::~Call() {
  record.end = Now();
  Emit(record);
  CallBack(CUPTI_API_EXIT);
  if (outermost_) open_correlation = 0;
}

void Call::CallBack(CUpti_ApiCallbackSite site) {
  const CUpti_CallbackData data{
      .callbackSite = site,
      .functionParams = parameters_,
      .functionReturnValue = site == CUPTI_API_EXIT ? &record.result : nullptr};
  if (const Listener* known = listener) known->on_call(domain_, record.variant, data);
}

uint64_t AllocatedBytes() {
  const std::lock_guard lock(TheMachine().mutex);
  uint64_t sum = 0;
  for (const auto& [address, bytes] : TheMachine().allocations) sum += bytes;
  return sum;
}

bool IsCapturing(CUstream stream) { return OrDefault(stream)->capture != nullptr; }

}  // namespace gpu_double

using namespace gpu_double;

#define TRACED(function) Call call(CUPTI_CB_DOMAIN_DRIVER_API, CUPTI_DRIVER_TRACE_CBID_##function)
#define TRACED_ALONE(function) \
  TRACED(function);            \
  const std::lock_guard lock(TheMachine().mutex)

// NOLINTBEGIN(readability-inconsistent-declaration-parameter-name)

CUresult cuInit(unsigned /*flags*/) {
  static std::once_flag once;
  std::call_once(once, [] {
    const char* path = std::getenv("CUDA_INJECTION64_PATH");
    void* tool = path != nullptr ? dlopen(path, RTLD_NOW) : nullptr;
    void* entry = tool != nullptr ? dlsym(tool, "InitializeInjection") : nullptr;
    if (entry != nullptr && reinterpret_cast<int (*)()>(entry)() != 1)
      Crash("the injection failed");
  });
  return CUDA_SUCCESS;
}

CUresult cuDriverGetVersion(int* version) {
  *version = HasFault("driver_12") ? 12080 : CUDA_VERSION;
  return CUDA_SUCCESS;
}

CUresult cuDeviceGetCount(int* count) {
  *count = static_cast<int>(TheMachine().devices.size());
  return CUDA_SUCCESS;
}

CUresult cuDeviceGet(CUdevice* device, int ordinal) {
  TRACED(cuDeviceGet);
  *device = ordinal;
  return ordinal < std::ssize(TheMachine().devices) ? CUDA_SUCCESS : CUDA_ERROR_INVALID_DEVICE;
}

CUresult cuDeviceGetUuid_v2(CUuuid* uuid, CUdevice device) {
  std::memset(uuid->bytes, 0xab, sizeof uuid->bytes);
  const int number = TheMachine().devices.at(device);
  uuid->bytes[0] = static_cast<char>(number >> 8);
  uuid->bytes[1] = static_cast<char>(number);
  return CUDA_SUCCESS;
}

CUresult cuDeviceGetName(char* name, int room, CUdevice /*device*/) {
  std::snprintf(name, room, "Double A100");
  return CUDA_SUCCESS;
}

CUresult cuDeviceGetAttribute(int* value, CUdevice_attribute attribute, CUdevice /*device*/) {
  const std::map<CUdevice_attribute, int> a100{
      {CU_DEVICE_ATTRIBUTE_MAX_THREADS_PER_MULTIPROCESSOR, 2048},
      {CU_DEVICE_ATTRIBUTE_MAX_BLOCKS_PER_MULTIPROCESSOR, 32},
      {CU_DEVICE_ATTRIBUTE_MAX_REGISTERS_PER_MULTIPROCESSOR, 65536},
      {CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_MULTIPROCESSOR, 167936},
      {CU_DEVICE_ATTRIBUTE_RESERVED_SHARED_MEMORY_PER_BLOCK, 1024}};
  *value = a100.at(attribute);
  return CUDA_SUCCESS;
}

CUresult cuDevicePrimaryCtxRetain(CUcontext* context, CUdevice device) {
  *context = new CUctx_st{static_cast<uint32_t>(device)};
  return CUDA_SUCCESS;
}

CUresult cuDevicePrimaryCtxReset(CUdevice /*device*/) {
  TRACED(cuDevicePrimaryCtxReset_v2);
  if (const Listener* known = listener) known->on_reset();
  return CUDA_SUCCESS;
}

CUresult cuCtxSetCurrent(CUcontext context) {
  current_device = context->device;
  return CUDA_SUCCESS;
}

CUresult cuCtxSynchronize() {
  TRACED_ALONE(cuCtxSynchronize);
  uint64_t until = 0;
  for (CUstream stream : TheMachine().streams) {
    if (stream->device == current_device) until = std::max(until, stream->free_at);
  }
  Wait(CUPTI_ACTIVITY_SYNCHRONIZATION_TYPE_CONTEXT_SYNCHRONIZE, ~0U, until);
  return CUDA_SUCCESS;
}

CUresult cuStreamCreate(CUstream* stream, unsigned /*flags*/) {
  TRACED_ALONE(cuStreamCreate);
  Machine& machine = TheMachine();
  const auto id = static_cast<uint32_t>(13 + machine.streams.size() - machine.devices.size());
  *stream = machine.streams.emplace_back(new CUstream_st{id, current_device});
  return CUDA_SUCCESS;
}

CUresult cuStreamSynchronize(CUstream stream) {
  TRACED(cuStreamSynchronize);
  Wait(CUPTI_ACTIVITY_SYNCHRONIZATION_TYPE_STREAM_SYNCHRONIZE, OrDefault(stream)->id,
       OrDefault(stream)->free_at);
  return CUDA_SUCCESS;
}

CUresult cuMemAlloc(CUdeviceptr* address, size_t bytes) {
  const cuMemAlloc_v2_params parameters{address, bytes};
  Call call(CUPTI_CB_DOMAIN_DRIVER_API, CUPTI_DRIVER_TRACE_CBID_cuMemAlloc_v2, &parameters);
  const std::lock_guard lock(TheMachine().mutex);
  if (bytes > size_t{1} << 32)
    return static_cast<CUresult>(call.record.result = CUDA_ERROR_OUT_OF_MEMORY);
  // Untouched, so that it does not count as the host's.
  *address = reinterpret_cast<CUdeviceptr>(
      mmap(nullptr, bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0));
  TheMachine().allocations[*address] = bytes;
  NoteMemory(CUPTI_ACTIVITY_KIND_MEMORY2, CUPTI_ACTIVITY_MEMORY_OPERATION_TYPE_ALLOCATION, *address,
             bytes);
  return CUDA_SUCCESS;
}

CUresult cuMemFree(CUdeviceptr address) {
  TRACED_ALONE(cuMemFree_v2);
  const size_t bytes = TheMachine().allocations.extract(address).mapped();
  NoteMemory(CUPTI_ACTIVITY_KIND_MEMORY2, CUPTI_ACTIVITY_MEMORY_OPERATION_TYPE_RELEASE, address,
             bytes);
  munmap(Host(address), bytes);
  return CUDA_SUCCESS;
}

CUresult cuMemPoolCreate(CUmemoryPool* /*pool*/, const CUmemPoolProps* properties) {
  TRACED(cuMemPoolCreate);
  NoteMemory(CUPTI_ACTIVITY_KIND_MEMORY_POOL, CUPTI_ACTIVITY_MEMORY_POOL_OPERATION_TYPE_CREATED,
             4096, properties->maxSize);
  return CUDA_SUCCESS;
}

// NOLINTNEXTLINE(readability-non-const-parameter)
CUresult cuPointerGetAttributes(unsigned count, CUpointer_attribute* attributes, void** values,
                                CUdeviceptr pointer) {
  TRACED_ALONE(cuPointerGetAttributes);
  if (count != 1 || attributes[0] != CU_POINTER_ATTRIBUTE_MEMORY_TYPE)
    return CUDA_ERROR_INVALID_VALUE;
  const auto& allocations = TheMachine().allocations;
  auto after = allocations.upper_bound(pointer);
  const bool known = after != allocations.begin() && pointer < (--after)->first + after->second;
  *static_cast<unsigned*>(values[0]) = known ? CU_MEMORYTYPE_DEVICE : 0;
  return CUDA_SUCCESS;
}

CUresult cuMemcpyHtoD(CUdeviceptr to, const void* from, size_t bytes) {
  TRACED(cuMemcpyHtoD_v2);
  std::memcpy(Host(to), from, bytes);
  Move({.kind = CUPTI_ACTIVITY_KIND_MEMCPY,
        .variant = CUPTI_ACTIVITY_MEMCPY_KIND_HTOD,
        .bytes = bytes,
        .from = CUPTI_ACTIVITY_MEMORY_KIND_PAGEABLE},
       true);
  return CUDA_SUCCESS;
}

CUresult cuMemcpyDtoH(void* to, CUdeviceptr from, size_t bytes) {
  TRACED(cuMemcpyDtoH_v2);
  std::memcpy(to, Host(from), bytes);
  Move({.kind = CUPTI_ACTIVITY_KIND_MEMCPY,
        .variant = CUPTI_ACTIVITY_MEMCPY_KIND_DTOH,
        .bytes = bytes,
        .to = CUPTI_ACTIVITY_MEMORY_KIND_PAGEABLE},
       true);
  return CUDA_SUCCESS;
}

CUresult cuMemcpyDtoD(CUdeviceptr to, CUdeviceptr from, size_t bytes) {
  TRACED(cuMemcpyDtoD_v2);
  std::memcpy(Host(to), Host(from), bytes);
  Move({.kind = CUPTI_ACTIVITY_KIND_MEMCPY,
        .variant = CUPTI_ACTIVITY_MEMCPY_KIND_DTOD,
        .bytes = bytes},
       false);
  return CUDA_SUCCESS;
}

CUresult cuMemcpyPeer(CUdeviceptr to, CUcontext to_context, CUdeviceptr from,
                      CUcontext /*from_context*/, size_t bytes) {
  TRACED(cuMemcpyPeer);
  std::memcpy(Host(to), Host(from), bytes);
  Move({.kind = CUPTI_ACTIVITY_KIND_MEMCPY2,
        .variant = CUPTI_ACTIVITY_MEMCPY_KIND_PTOP,
        .other_device = to_context->device,
        .bytes = bytes},
       false);
  return CUDA_SUCCESS;
}

CUresult cuMemsetD32(CUdeviceptr to, unsigned value, size_t count) {
  TRACED(cuMemsetD32_v2);
  std::fill_n(static_cast<unsigned*>(Host(to)), count, value);
  Move({.kind = CUPTI_ACTIVITY_KIND_MEMSET, .bytes = count * sizeof value}, false);
  return CUDA_SUCCESS;
}

// The text is kept for a test that gives it to the real assembler.
CUresult cuModuleLoadData(CUmodule* /*module*/, const void* image) {
  TRACED(cuModuleLoadData);
  const uint64_t now = Now();
  Emit({CUPTI_ACTIVITY_KIND_OVERHEAD, call.record.begin, now, 0,
        CUPTI_ACTIVITY_OVERHEAD_DRIVER_COMPILER, ThisThread()});
  if (const char* path = std::getenv("GPU_DOUBLE_PTX")) {
    FILE* file = std::fopen(path, "w");
    std::fputs(static_cast<const char*>(image), file);
    std::fclose(file);
  }
  return CUDA_SUCCESS;
}

CUresult cuModuleGetFunction(CUfunction* function, CUmodule /*module*/, const char* name) {
  static Kernel add{kAddSymbol, 20'000};
  *function = add.function();
  return std::strcmp(name, kAddSymbol) == 0 ? CUDA_SUCCESS : CUDA_ERROR_NOT_FOUND;
}

CUresult cuLaunchKernel(CUfunction function, unsigned grid_x, unsigned grid_y, unsigned grid_z,
                        unsigned block_x, unsigned block_y, unsigned block_z, unsigned shared,
                        CUstream given, void** arguments, void** /*extra*/) {
  TRACED(cuLaunchKernel);
  const Kernel kernel = *reinterpret_cast<Kernel*>(function);
  const auto triple = [](unsigned x, unsigned y, unsigned z) {
    return std::array{static_cast<int32_t>(x), static_cast<int32_t>(y), static_cast<int32_t>(z)};
  };
  const Record shape{.kind = CUPTI_ACTIVITY_KIND_CONCURRENT_KERNEL,
                     .name = kernel.name,
                     .grid = triple(grid_x, grid_y, grid_z),
                     .block = triple(block_x, block_y, block_z),
                     .registers = 40,
                     .static_shared = 512,
                     .dynamic_shared = static_cast<int32_t>(shared)};
  const bool adds = kernel.name == kAddSymbol && !HasFault("wrong_sums");
  unsigned* values = adds ? *static_cast<unsigned**>(arguments[0]) : nullptr;
  const unsigned addend = adds ? *static_cast<unsigned*>(arguments[1]) : 0;
  const auto run = [=](CUstream stream, uint32_t graph) {
    for (unsigned i = 0; adds && i < grid_x * block_x; ++i) values[i] += addend;
    Record work = shape;
    work.graph = graph;
    work.begin = Begin(stream);
    work.end = kernel.until != nullptr ? kernel.until(work.begin, kernel.context)
                                       : work.begin + kernel.duration_ns;
    Run(stream, work);
  };
  CUstream stream = OrDefault(given);
  if (stream->capture != nullptr) {
    stream->capture->nodes.emplace_back(run);
  } else {
    run(stream, 0);
  }
  return CUDA_SUCCESS;
}

CUresult cuStreamBeginCapture(CUstream stream, CUstreamCaptureMode /*mode*/) {
  stream->capture = new CUgraph_st;
  return CUDA_SUCCESS;
}

CUresult cuStreamEndCapture(CUstream stream, CUgraph* graph) {
  *graph = std::exchange(stream->capture, nullptr);
  return CUDA_SUCCESS;
}

CUresult cuGraphInstantiateWithFlags(CUgraphExec* executable, CUgraph graph,
                                     unsigned long long /*flags*/) {
  *executable = reinterpret_cast<CUgraphExec>(graph);
  return CUDA_SUCCESS;
}

CUresult cuGraphLaunch(CUgraphExec executable, CUstream stream) {
  constexpr uint32_t kGraph = 5;
  TRACED(cuGraphLaunch);
  const uint64_t begin = Begin(stream);
  const uint32_t own = open_correlation;
  if (HasFault("graph_ids")) open_correlation = NextCorrelation();
  for (const auto& node : reinterpret_cast<CUgraph>(executable)->nodes) node(stream, kGraph);
  open_correlation = own;
  Emit({.kind = CUPTI_ACTIVITY_KIND_GRAPH_TRACE,
        .begin = begin,
        .end = stream->free_at,
        .correlation = own,
        .device = stream->device,
        .stream = stream->id,
        .graph = kGraph});
  return CUDA_SUCCESS;
}

// NOLINTEND(readability-inconsistent-declaration-parameter-name)
