// Stands in for libcuda.so.1. Its GPUs' work is done at once, but takes time on its
// stream. GPU_DOUBLE_DEVICES lists the GPUs that the process sees, as in "2,3".

#include <dlfcn.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <algorithm>
#include <atomic>
#include <cstring>
#include <functional>
#include <map>
#include <mutex>
#include <numeric>
#include <sstream>
#include <thread>
#include <utility>
#include <vector>

#include "tests/gpu/double.h"

// NOLINTBEGIN(readability-identifier-naming): the header has named these.
struct CUevent_st {
  uint64_t done_at = 0;
  CUgraph_st* capture = nullptr;  // If it was recorded in one: which, and after what.
  std::vector<size_t> after;
};
struct CUgraph_st {
  struct Node {
    std::function<void(CUstream stream, uint32_t graph, uint32_t node)> run;
    size_t branch;  // An index into `streams`.
    std::vector<size_t> after;
  };

  uint32_t id;
  std::vector<CUstream> streams;  // Those that were captured, the first one first.
  std::vector<Node> nodes;
};
struct CUstream_st {
  uint32_t id;
  uint32_t device;
  uint64_t free_at = 0;
  CUgraph_st* capture = nullptr;
  std::vector<size_t> after;  // The nodes that its next one in that capture depends on.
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
  std::map<CUdevice, CUctx_st> contexts;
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

void Wait(CUpti_ActivitySynchronizationType type, uint32_t stream, uint64_t until) {
  const uint64_t begin = Now();
  SleepUntil(until);
  Emit({CUPTI_ACTIVITY_KIND_SYNCHRONIZATION, begin, Now(), open_correlation,
        static_cast<uint32_t>(type), 0, 0, 0, stream});
}

// Whichever node can begin first does, so branches overtake each other. The first runs on `stream`.
void RunGraph(const CUgraph_st& graph, CUstream stream) {
  std::vector<CUstream> streams = graph.streams;
  streams.front() = stream;
  const uint64_t begin = Begin(stream);
  std::vector<uint64_t> ends(graph.nodes.size());
  std::vector<size_t> waiting(graph.nodes.size());
  std::iota(waiting.begin(), waiting.end(), 0);
  const auto ready_at = [&](size_t node) {
    uint64_t time = begin;
    for (const size_t before : graph.nodes[node].after)
      time = std::max(time, ends[before] != 0 ? ends[before] : ~uint64_t{0});
    return time;
  };
  while (!waiting.empty()) {
    const auto next =
        streams.size() == 1 ? waiting.begin() : std::ranges::min_element(waiting, {}, ready_at);
    const CUgraph_st::Node& node = graph.nodes[*next];
    CUstream own = streams[node.branch];
    own->free_at = std::max(own->free_at, ready_at(*next));
    node.run(own, graph.id, static_cast<uint32_t>(*next));
    ends[*next] = own->free_at;
    waiting.erase(next);
  }
  for (CUstream own : streams) stream->free_at = std::max(stream->free_at, own->free_at);
}

void EndContext() {
  if (const Listener* known = listener) known->on_context_end();
}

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
      .functionReturnValue = site == CUPTI_API_EXIT ? &record.result : nullptr,
      .correlationId = open_correlation};
  if (const Listener* known = listener) known->on_call(domain_, record.variant, data);
}

uint32_t CurrentDevice() { return current_device; }
uint32_t OpenCorrelation() { return open_correlation; }

void Move(Record work, bool waits, CUstream given) {
  CUstream stream = OrDefault(given);
  work.begin = Begin(stream);
  work.end = work.begin + 1000 + work.bytes / kBytesPerNs;
  Run(stream, work);
  if (waits) SleepUntil(work.end);
}

bool IsCapturing(CUstream stream) { return OrDefault(stream)->capture != nullptr; }

}  // namespace gpu_double

using namespace gpu_double;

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
      {CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT, 108},
      {CU_DEVICE_ATTRIBUTE_CLOCK_RATE, 1'410'000},
      {CU_DEVICE_ATTRIBUTE_MEMORY_CLOCK_RATE, 1'215'000},
      {CU_DEVICE_ATTRIBUTE_GLOBAL_MEMORY_BUS_WIDTH, 5120},
      {CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR, 8},
      {CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR, 0},
      {CU_DEVICE_ATTRIBUTE_RESERVED_SHARED_MEMORY_PER_BLOCK, 1024}};
  *value = a100.at(attribute);
  return CUDA_SUCCESS;
}

CUresult cuDevicePrimaryCtxRetain(CUcontext* context, CUdevice device) {
  TRACED_ALONE(cuDevicePrimaryCtxRetain);
  *context = &TheMachine()
                  .contexts.try_emplace(device, CUctx_st{static_cast<uint32_t>(device)})
                  .first->second;
  ++(*context)->users;
  return CUDA_SUCCESS;
}

CUresult cuDevicePrimaryCtxRelease(CUdevice device) {
  TRACED_ALONE(cuDevicePrimaryCtxRelease_v2);
  if (--TheMachine().contexts.at(device).users == 0) EndContext();
  return CUDA_SUCCESS;
}

CUresult cuDevicePrimaryCtxReset(CUdevice /*device*/) {
  TRACED(cuDevicePrimaryCtxReset_v2);
  EndContext();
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

CUresult cuEventCreate(CUevent* event, unsigned /*flags*/) {
  *event = new CUevent_st;
  return CUDA_SUCCESS;
}

CUresult cuEventRecord(CUevent event, CUstream stream) {
  TRACED(cuEventRecord);
  const CUstream_st& own = *OrDefault(stream);
  *event = {own.free_at, own.capture, own.after};
  return CUDA_SUCCESS;
}

// An event of a capture draws the stream into that.
CUresult cuStreamWaitEvent(CUstream stream, CUevent event, unsigned /*flags*/) {
  TRACED(cuStreamWaitEvent);
  CUstream own = OrDefault(stream);
  if (event->capture == nullptr) {
    own->free_at = std::max(own->free_at, event->done_at);
    return CUDA_SUCCESS;
  }
  if (std::exchange(own->capture, event->capture) == nullptr) own->capture->streams.push_back(own);
  own->after.insert(own->after.end(), event->after.begin(), event->after.end());
  return CUDA_SUCCESS;
}

// Ready or not, a query makes a record of a wait too.
CUresult cuEventQuery(CUevent event) {
  TRACED(cuEventQuery);
  Wait(CUPTI_ACTIVITY_SYNCHRONIZATION_TYPE_EVENT_SYNCHRONIZE, ~0U, 0);
  call.record.result = Now() < event->done_at ? CUDA_ERROR_NOT_READY : CUDA_SUCCESS;
  return static_cast<CUresult>(call.record.result);
}

CUresult cuProfilerStart() {
  TRACED(cuProfilerStart);
  return CUDA_SUCCESS;
}

CUresult cuProfilerStop() {
  TRACED(cuProfilerStop);
  return CUDA_SUCCESS;
}

CUresult cuModuleLoad(CUmodule* /*module*/, const char* path) {
  TRACED(cuModuleLoad);
  return access(path, R_OK) == 0 ? CUDA_SUCCESS : CUDA_ERROR_FILE_NOT_FOUND;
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

// Any but the doctor's kernel runs for as many nanoseconds as its first argument says.
CUresult cuModuleGetFunction(CUfunction* function, CUmodule /*module*/, const char* name) {
  const bool adds = std::strcmp(name, kAddSymbol) == 0;
  *function = (adds ? new Kernel{kAddSymbol, 20'000} : new Kernel{strdup(name), 0})->function();
  return CUDA_SUCCESS;
}

CUresult cuLaunchKernel(CUfunction function, unsigned grid_x, unsigned grid_y, unsigned grid_z,
                        unsigned block_x, unsigned block_y, unsigned block_z, unsigned shared,
                        CUstream given, void** arguments, void** /*extra*/) {
  TRACED(cuLaunchKernel);
  Kernel kernel = *reinterpret_cast<Kernel*>(function);
  if (kernel.duration_ns == 0) kernel.duration_ns = 1000 + *static_cast<uint64_t*>(arguments[0]);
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
  const auto run = [=](CUstream stream, uint32_t graph, uint32_t node) {
    for (unsigned i = 0; adds && i < grid_x * block_x; ++i) values[i] += addend;
    Record work = shape;
    work.graph = graph;
    work.node = node;
    work.begin = Begin(stream);
    work.end = kernel.until != nullptr ? kernel.until(work.begin, kernel.context)
                                       : work.begin + kernel.duration_ns;
    Run(stream, work);
  };
  CUstream stream = OrDefault(given);
  if (CUgraph_st* graph = stream->capture) {
    const auto branch = std::ranges::find(graph->streams, stream) - graph->streams.begin();
    std::vector<size_t> after = std::exchange(stream->after, {graph->nodes.size()});
    graph->nodes.push_back({run, static_cast<size_t>(branch), std::move(after)});
  } else {
    run(stream, 0, 0);
  }
  return CUDA_SUCCESS;
}

CUresult cuStreamBeginCapture(CUstream stream, CUstreamCaptureMode /*mode*/) {
  static std::atomic<uint32_t> next_id = 5;
  TRACED(cuStreamBeginCapture_v2);
  stream->capture = new CUgraph_st{next_id++, {stream}};
  return CUDA_SUCCESS;
}

// NOLINTNEXTLINE(readability-identifier-naming): CUDA 13 keeps it, and no longer declares it.
extern "C" CUresult cuStreamGetCaptureInfo_v2(CUstream stream, CUstreamCaptureStatus* status,
                                              cuuint64_t* id, CUgraph* /*graph*/,
                                              const CUgraphNode** /*nodes*/, size_t* /*count*/) {
  const CUgraph_st* graph = OrDefault(stream)->capture;
  *status = graph != nullptr ? CU_STREAM_CAPTURE_STATUS_ACTIVE : CU_STREAM_CAPTURE_STATUS_NONE;
  if (graph != nullptr) *id = 1000 + graph->id;  // It is not the id that records have.
  return CUDA_SUCCESS;
}

CUresult cuStreamEndCapture(CUstream stream, CUgraph* graph) {
  TRACED(cuStreamEndCapture);
  *graph = stream->capture;
  for (CUstream own : (*graph)->streams) {
    own->capture = nullptr;
    own->after.clear();
  }
  return CUDA_SUCCESS;
}

CUresult cuGraphInstantiateWithFlags(CUgraphExec* executable, CUgraph graph,
                                     unsigned long long /*flags*/) {
  TRACED(cuGraphInstantiateWithFlags);
  *executable = reinterpret_cast<CUgraphExec>(graph);
  return CUDA_SUCCESS;
}

CUresult cuGraphDestroy(CUgraph /*graph*/) { return CUDA_SUCCESS; }
CUresult cuGraphExecDestroy(CUgraphExec /*executable*/) { return CUDA_SUCCESS; }

CUresult cuGraphLaunch(CUgraphExec executable, CUstream stream) {
  const CUgraph_st& graph = *reinterpret_cast<CUgraph>(executable);
  TRACED(cuGraphLaunch);
  const uint64_t begin = Begin(stream);
  const uint32_t own = open_correlation;
  if (HasFault("graph_ids")) open_correlation = NextCorrelation();
  RunGraph(graph, stream);
  open_correlation = own;
  Emit({.kind = CUPTI_ACTIVITY_KIND_GRAPH_TRACE,
        .begin = begin,
        .end = stream->free_at,
        .correlation = own,
        .device = stream->device,
        .stream = stream->id,
        .graph = graph.id});
  return CUDA_SUCCESS;
}

// NOLINTEND(readability-inconsistent-declaration-parameter-name)
