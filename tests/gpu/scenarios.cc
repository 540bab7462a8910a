// GPU programs with known answers, for the doubles: scenarios [mpi] SCENARIO [ARGUMENT]. Without
// MPI the rank is torchrun's.

#include <dlfcn.h>
#include <mpi.h>
#include <nccl.h>
#include <nvtx3/nvToolsExt.h>
#include <sys/wait.h>
#include <unistd.h>

#include <csignal>
#include <cstdio>
#include <map>
#include <string>
#include <thread>
#include <vector>

#include "tests/gpu/double.h"

namespace {

using gpu_double::Kernel;

constexpr size_t kMiB = size_t{1} << 20;
constexpr uint64_t kMs = 1'000'000;

int rank = 0;
int size = 1;
std::string argument;

Kernel stencil{"_Z7stencilIdEvPT_i", kMs};

// Through the runtime, as most programs do.
void Launch(Kernel kernel, CUstream stream = nullptr, int times = 1) {
  for (int i = 0; i < times; ++i) {
    const gpu_double::Call call(CUPTI_CB_DOMAIN_RUNTIME_API,
                                CUPTI_RUNTIME_TRACE_CBID_cudaLaunchKernel_v7000);
    cuLaunchKernel(kernel.function(), 64, 2, 1, 256, 1, 1, 2048, stream, nullptr, nullptr);
  }
}

void LaunchAndWait(int times) {
  Launch(stencil, nullptr, times);
  cuCtxSynchronize();
}

CUstream NewStream() {
  CUstream stream = nullptr;
  cuStreamCreate(&stream, 0);
  return stream;
}

CUdeviceptr Allocate(size_t bytes) {
  CUdeviceptr address = 0;
  cuMemAlloc(&address, bytes);
  return address;
}

template <typename Work>
CUgraphExec Capture(CUstream stream, Work work) {
  CUgraph graph = nullptr;
  CUgraphExec executable = nullptr;
  cuStreamBeginCapture(stream, CU_STREAM_CAPTURE_MODE_GLOBAL);
  work();
  cuStreamEndCapture(stream, &graph);
  cuGraphInstantiateWithFlags(&executable, graph, 0);
  return executable;
}

void Replay(CUgraphExec graph, CUstream stream, int launches) {
  for (int i = 0; i < launches; ++i) cuGraphLaunch(graph, stream);
  cuStreamSynchronize(stream);
}

template <typename Work>
void RunAsGraph(CUstream stream, int launches, Work work) {
  Replay(Capture(stream, work), stream, launches);
}

void Await(CUstream waiter, CUstream awaited) {
  CUevent event = nullptr;
  cuEventCreate(&event, 0);
  cuEventRecord(event, awaited);
  cuStreamWaitEvent(waiter, event, 0);
}

void Long() {
  for (int step = 0; step < 200; ++step) {
    Launch({"_Z4tinyi", 100}, nullptr, 1000);
    cuCtxSynchronize();
  }
}

void Kernels() { LaunchAndWait(20); }

void Copies() {
  const std::vector<char> host(16 * kMiB);
  const CUdeviceptr device = Allocate(32 * kMiB);
  for (int step = 0; step < 10; ++step) {
    nvtxRangePushA("step");
    cuMemcpyHtoD(device, host.data(), host.size());
    cuMemcpyDtoD(device + host.size(), device, host.size());
    LaunchAndWait(1);
    nvtxRangePop();
  }
}

void LongNames() {
  for (const char* layout : {"8RowMajor", "11ColumnMajor"}) {
    std::string& name = *new std::string("_Z4gemmI");
    for (int i = 0; i < 300; ++i) name += "4Tile";
    Launch({name.append(layout).append("Evi").c_str(), kMs});
  }
  cuCtxSynchronize();
}

// As UCX does around each copy. The context ends with the last release.
void Retain() {
  CUcontext context = nullptr;
  cuDevicePrimaryCtxRetain(&context, 0);
  const CUdeviceptr buffer = Allocate(kMiB);
  for (int i = 0; i < 5000; ++i) {
    cuDevicePrimaryCtxRetain(&context, 0);
    cuMemcpyDtoD(buffer, buffer + 8, 8);
    cuDevicePrimaryCtxRelease(0);
  }
  LaunchAndWait(20);
  cuDevicePrimaryCtxRelease(0);
}

void Poll() {
  CUevent event = nullptr;
  cuEventCreate(&event, 0);
  Launch({"slow", 400 * kMs});
  cuEventRecord(event, nullptr);
  int polls = 1;
  while (cuEventQuery(event) == CUDA_ERROR_NOT_READY) ++polls;
  LaunchAndWait(1);
  std::printf("%d polls\n", polls);
}

void Queries() {
  for (int i = 0; i < 1000; ++i) {
    for (const auto id :
         {CUPTI_DRIVER_TRACE_CBID_cuCtxGetDevice_v2, CUPTI_DRIVER_TRACE_CBID_cuKernelGetAttribute,
          CUPTI_DRIVER_TRACE_CBID_cuDevicePrimaryCtxGetState,
          CUPTI_DRIVER_TRACE_CBID_cuPointerGetAttributes}) {
      const gpu_double::Call call(CUPTI_CB_DOMAIN_DRIVER_API, id);
    }
    const gpu_double::Call call(CUPTI_CB_DOMAIN_RUNTIME_API,
                                CUPTI_RUNTIME_TRACE_CBID_cudaGetLastError_v3020);
  }
  LaunchAndWait(1);
}

// The host is always far ahead, so every buffer holds work that has not ended.
void RunAhead() {
  Launch({"queued", 10 * kMs}, nullptr, 10'000);
  while (true) pause();
}

void HangOnGpu() {
  LaunchAndWait(20);
  Launch({"_Z7endlessPi", 1000'000 * kMs});
  Launch(stencil, nullptr, 3);
  cuCtxSynchronize();
}

// Each makes one launch, as do those of a nonblocking NCCL communicator.
void BriefThreads() {
  for (int i = 0; i < 2000; ++i) std::thread([] { Launch({"tiny", 100}); }).join();
  cuCtxSynchronize();
}

// 5 kernels, 100 in a pause, and 7. Beside a framework, a pause takes hold within two flushes.
void Paused() {
  const auto set = [](bool on) {
    if (argument == "MPI_Pcontrol") MPI_Pcontrol(on ? 1 : 0);
    if (argument != "MPI_Pcontrol") on ? cuProfilerStart() : cuProfilerStop();
    if (argument.ends_with(".so")) sleep(1);
  };
  LaunchAndWait(5);
  set(false);
  LaunchAndWait(100);
  set(true);
  LaunchAndWait(7);
}

// Kernels in each of three seconds.
void Seconds() {
  const auto begin = std::chrono::steady_clock::now();
  for (int second = 0; second < 3; ++second) {
    std::this_thread::sleep_until(begin + std::chrono::seconds(second));
    LaunchAndWait(10 * (second + 1));
  }
}

// XLA uses its own annotations only if it gets no handle.
void Xla() {
  nvtxDomainHandle_t domain = nvtxDomainCreateA("TSL");
  std::printf("XLA %s its own annotations\n", domain == nullptr ? "keeps" : "gives up");
  nvtxEventAttributes_t thunk{.version = NVTX_VERSION, .size = NVTX_EVENT_ATTRIB_STRUCT_SIZE};
  thunk.messageType = NVTX_MESSAGE_TYPE_ASCII;
  thunk.message.ascii = "Thunk:#name=jit(step)/add,hlo_op=fusion.2#";
  if (domain != nullptr) nvtxDomainRangePushEx(domain, &thunk);
  LaunchAndWait(2);
  if (domain != nullptr) nvtxDomainRangePop(domain);
}

template <typename Work>
void InRange(const char* domain, const std::string& name, Work work) {
  nvtxDomainHandle_t handle = nvtxDomainCreateA(domain);
  nvtxEventAttributes_t range{.version = NVTX_VERSION, .size = NVTX_EVENT_ATTRIB_STRUCT_SIZE};
  range.messageType = NVTX_MESSAGE_TYPE_ASCII;
  range.message.ascii = name.c_str();
  nvtxDomainRangePushEx(handle, &range);
  work();
  nvtxDomainRangePop(handle);
}

// As PyTorch launches three steps: the backward pass is another thread's. One kernel has no range.
void Ops() {
  const auto mm = [](int times) {
    InRange("ops", "aten::mm", [&] { Launch(stencil, nullptr, times); });
  };
  for (int step = 0; step < 3; ++step) {
    InRange("phases", "step " + std::to_string(step), [&] {
      InRange("phases", "forward pass", [&] {
        mm(1);
        Launch(stencil);
      });
      std::thread([&] { InRange("phases", "backward pass", [&] { mm(2); }); }).join();
    });
  }
  LaunchAndWait(1);
}

// As the hooks of PyTorch record it: only the thread that asks for the pass is in its range.
void Autograd() {
  InRange("libprof", "backward pass", [&] {
    std::thread([&] {
      Launch(stencil);
      InRange("torch ops", "aten::mm", [&] { Launch(stencil, nullptr, 2); });
    }).join();
  });
  std::thread([&] { Launch(stencil); }).join();
  cuCtxSynchronize();
}

// Rank 1 computes for 5 ms more, and rank 0 spends those in PyTorch's own all-reduce.
void SymmetricMemory() {
  for (int step = 0; step < 10; ++step) {
    Launch({stencil.name, (rank == 1 ? 6 : 1) * kMs});
    Launch({"_ZN12_GLOBAL__N_126one_shot_all_reduce_kernelIfLi16ELi2EEEvPPT_",
            (rank == 1 ? 1 : 6) * kMs});
    cuCtxSynchronize();
  }
}

// 64 MiB stay until they are unmapped. The peak is 64 + 32 + 2 + 16.
void Mapped() {
  CUmemAllocationProp properties{.type = CU_MEM_ALLOCATION_TYPE_PINNED};
  properties.location.type = CU_MEM_LOCATION_TYPE_DEVICE;
  CUmemGenericAllocationHandle handle = 0;
  std::array<CUdeviceptr, 3> at{};
  void* pinned = nullptr;
  cuMemCreate(&handle, 64 * kMiB, &properties, 0);
  cuMemAddressReserve(at.data(), 64 * kMiB, 0, 0, 0);
  cuMemMap(at[0], 64 * kMiB, 0, handle, 0);
  cuMemRelease(handle);
  cuMemAllocAsync(&at[1], 32 * kMiB, nullptr);
  cuMemAllocManaged(&at[2], 2 * kMiB, CU_MEM_ATTACH_GLOBAL);
  cuMemAllocHost(&pinned, 8 * kMiB);
  LaunchAndWait(1);
  cuMemFree(Allocate(16 * kMiB));
  cuMemUnmap(at[0], 64 * kMiB);
}

void Everything() {
  std::vector<char> host(kMiB);
  CUcontext other = nullptr;
  cuDevicePrimaryCtxRetain(&other, 1);
  cuModuleLoadData(nullptr, "");
  const CUmemPoolProps pool{.maxSize = 64 * kMiB};
  cuMemPoolCreate(nullptr, &pool);
  const CUdeviceptr first = Allocate(kMiB);
  const CUdeviceptr second = Allocate(2 * kMiB);
  Allocate(size_t{1} << 40);
  cuMemsetD32(first, 0, 1024);
  cuMemcpyHtoD(first, host.data(), kMiB);
  Launch(stencil, nullptr, 4);
  cuMemcpyDtoD(second, first, kMiB / 2);
  cuMemcpyPeer(second, other, first, nullptr, kMiB / 4);
  cuMemcpyDtoH(host.data(), first, kMiB / 8);
  CUstream stream = NewStream();
  RunAsGraph(stream, 3, [&] { Launch({"node", 100'000}, stream, 2); });
  cuMemFree(first);
}

// Between its kernels the GPU waits 30 ms for rank 1's own code, which rank 0 awaits in MPI.
void Halo() {
  auto* device = reinterpret_cast<void*>(Allocate(kMiB));
  for (int step = 0; step < 5; ++step) {
    nvtxRangePushA("step");
    LaunchAndWait(3);
    if (rank == 1) usleep(30'000);
    int sum = 0;
    MPI_Allreduce(&rank, &sum, 1, MPI_INT, MPI_SUM, MPI_COMM_WORLD);
    void* buffer = step < 3 ? device : &sum;
    if (rank == 0) MPI_Send(buffer, 1, MPI_INT, 1, 0, MPI_COMM_WORLD);
    if (rank == 1) MPI_Recv(&sum, 1, MPI_INT, 0, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
    nvtxRangePop();
  }
}

ncclComm_t Connect(const std::string& name = "") {
  ncclUniqueId id{};
  (argument + name).copy(id.internal, sizeof id.internal - 1);
  ncclComm_t communicator = nullptr;
  if (ncclCommInitRank(&communicator, size, id, rank) != ncclSuccess) std::exit(99);
  return communicator;
}

// The last rank comes to each all-reduce 20 ms after the others.
void Train() {
  ncclComm_t communicator = Connect();
  CUstream stream = NewStream();
  for (int step = 0; step < 10; ++step) {
    if (rank == size - 1) usleep(20'000);
    Launch(stencil, nullptr, 2);
    ncclAllReduce(nullptr, nullptr, kMiB, ncclFloat32, ncclSum, communicator, stream);
    cuCtxSynchronize();
  }
  ncclAllGather(nullptr, nullptr, 1024, ncclFloat64, communicator, stream);
  ncclBroadcast(nullptr, nullptr, 100, ncclFloat32, 1, communicator, stream);
  for (int exchange = 0; exchange < 2; ++exchange) {
    ncclGroupStart();
    ncclGroupStart();
    ncclSend(nullptr, 512, ncclFloat32, (rank + 1) % size, communicator, stream);
    ncclGroupEnd();
    ncclRecv(nullptr, 512, ncclFloat32, (rank + size - 1) % size, communicator, stream);
    ncclGroupEnd();
  }
  cuCtxSynchronize();
  ncclCommDestroy(communicator);
}

// The last rank never comes to an all-reduce, or calls something else there.
template <int kBefore, bool kDiffers>
void Astray() {
  ncclComm_t communicator = Connect();
  for (int step = 0; step <= kBefore; ++step) {
    if (step == kBefore && rank == size - 1) {
      if (kDiffers) ncclAllGather(nullptr, nullptr, 1, ncclFloat32, communicator, nullptr);
      while (true) pause();
    }
    ncclAllReduce(nullptr, nullptr, 1, ncclFloat32, ncclSum, communicator, nullptr);
  }
  while (true) pause();
}

void Captured() {
  ncclComm_t communicator = Connect();
  CUstream stream = NewStream();
  const auto reduce = [&](size_t count) {
    ncclAllReduce(nullptr, nullptr, count, ncclFloat32, ncclSum, communicator, stream);
  };
  RunAsGraph(stream, 3, [&] {
    reduce(16);
    Launch({"node", 1000}, stream);
    reduce(256);
  });
  reduce(4096);
  cuCtxSynchronize();
}

// Graphs of one all-reduce each, all captured before any runs. The nth is replayed n + 1 times,
// unless it is kIdle. The last rank captures late, which holds nobody up.
template <int kIdle>
void CapturedAlike() {
  ncclComm_t communicator = Connect();
  CUstream stream = NewStream();
  std::vector<CUgraphExec> graphs;
  for (const size_t count : {16, 256, 4096}) {
    if (rank == size - 1) usleep(20'000);
    graphs.push_back(Capture(stream, [&] {
      ncclAllReduce(nullptr, nullptr, count, ncclFloat32, ncclSum, communicator, stream);
    }));
  }
  for (const int nth : {2, 0, 1}) Replay(graphs[nth], stream, nth == kIdle ? 0 : nth + 1);
}

// As PyTorch captures a step: each communicator on a stream of its own, forked and joined by
// events. The all-gather is called last, and runs first. The last rank comes 20 ms late to each
// replay.
void CapturedStep() {
  const std::array communicators{Connect("a"), Connect("b")};
  const std::array sides{NewStream(), NewStream()};
  CUstream stream = NewStream();
  CUgraphExec graph = Capture(stream, [&] {
    for (CUstream side : sides) Await(side, stream);
    Launch(stencil, sides[0]);
    for (const size_t count : {16, 256})
      ncclAllReduce(nullptr, nullptr, count, ncclFloat32, ncclSum, communicators[0], sides[0]);
    ncclAllGather(nullptr, nullptr, 1024, ncclFloat32, communicators[1], sides[1]);
    for (CUstream side : sides) Await(stream, side);
  });
  for (int step = 0; step < 4; ++step) {
    if (rank == size - 1) usleep(20'000);
    Replay(graph, stream, 1);
  }
}

void SendInPlace() {
  ncclComm_t communicator = Connect();
  ncclGroupStart();
  ncclSend(&rank, 1, ncclUint32, rank, communicator, nullptr);
  ncclRecv(&rank, 1, ncclUint32, rank, communicator, nullptr);
  ncclGroupEnd();
  ncclCommDestroy(communicator);
}

void Threads() {
  std::vector<std::jthread> threads;
  threads.reserve(4);
  for (int i = 0; i < 4; ++i) {
    threads.emplace_back([stream = NewStream()] {
      Launch({"tiny", 100}, stream, 10'000);
      cuStreamSynchronize(stream);
    });
  }
}

void Fork() {
  LaunchAndWait(10);
  std::fflush(stdout);
  const pid_t child = fork();
  if (child == 0) std::exit(0);
  int status = 0;
  waitpid(child, &status, 0);
  std::printf("the child ended with %d\n", status);
  LaunchAndWait(10);
}

void Reset() {
  LaunchAndWait(10);
  cuDevicePrimaryCtxReset(0);
  LaunchAndWait(10);
}

void Hang() {
  nvtxRangePushA("never ended");
  LaunchAndWait(20);
  while (true) pause();
}

void Abort() {
  LaunchAndWait(20);
  Launch({"endless", 1000'000 * kMs});
  MPI_Abort(MPI_COMM_WORLD, 7);
}

// As the runtime has it, which most programs hold a copy of.
CUdeviceptr cudaMallocInProgram(size_t bytes) {  // NOLINT(readability-identifier-naming)
  CUdeviceptr address = 0;
  const cudaMalloc_v3020_params parameters{reinterpret_cast<void**>(&address), bytes};
  gpu_double::Call call(CUPTI_CB_DOMAIN_RUNTIME_API, CUPTI_RUNTIME_TRACE_CBID_cudaMalloc_v3020,
                        &parameters);
  call.record.result = cuMemAlloc(&address, bytes);
  return address;
}

// Each rank keeps 200 MiB, and takes 16 more for a moment in each of 80 steps. The last rank also
// loses 20 MiB a second. That goes by the clock, so that the rate holds on a busy machine.
void Leak() {
  cudaMallocInProgram(200 * kMiB);  // kept
  const auto begin = std::chrono::steady_clock::now();
  for (int step = 1; step <= 80; ++step) {
    nvtxRangePushA("step");
    if (rank == size - 1) cudaMallocInProgram(kMiB);  // leaked
    nvtxRangePushA("scratch");
    const CUdeviceptr scratch = cudaMallocInProgram(16 * kMiB);  // churned
    LaunchAndWait(1);
    cuMemFree(scratch);
    nvtxRangePop();
    std::this_thread::sleep_until(begin + step * std::chrono::milliseconds(50));
    nvtxRangePop();
  }
}

// It waits for the timer's flush, since a kill leaves none.
void Exhaust() {
  for (int i = 0; i < 3; ++i) cudaMallocInProgram(64 * kMiB);  // held
  LaunchAndWait(1);
  sleep(1);
  cudaMallocInProgram(size_t{8} << 30);  // refused
  std::raise(SIGKILL);
}

void* framework = nullptr;

void LeakInPool() {
  Allocate(size_t{1} << 40);
  Leak();
}

void Profile() {
  const auto call = [](const char* name) {
    reinterpret_cast<void (*)()>(dlsym(framework, name))();
  };
  LaunchAndWait(3);
  for (int profile = 0; profile < 2; ++profile) {
    call("StartProfiler");
    LaunchAndWait(5);
    call("StopProfiler");
    sleep(1);
    LaunchAndWait(7);
  }
}

// A framework is noticed within a flush, far sooner than a real one can be imported.
void ImportLate() {
  framework = dlopen(argument.c_str(), RTLD_LAZY);
  sleep(2);
  Profile();
}

int Number(const char* variable, int otherwise) {
  const char* text = std::getenv(variable);
  return text != nullptr ? std::stoi(text) : otherwise;
}

}  // namespace

int main(int argc, char** argv) {
  std::vector<std::string> words(argv + 1, argv + argc);
  const bool with_mpi = words.at(0) == "mpi";
  if (with_mpi) words.erase(words.begin());
  if (words.size() > 1) argument = words[1];
  rank = Number("RANK", 0);
  size = Number("WORLD_SIZE", 1);
  if (with_mpi) {
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &size);
  }
  // As jobs do: each rank's own GPU is its first.
  setenv("GPU_DOUBLE_DEVICES", (std::to_string(rank) + "," + std::to_string(rank + 100)).c_str(),
         0);
  if (words[0] != "import_late" && argument.ends_with(".so"))
    framework = dlopen(argument.c_str(), RTLD_LAZY);
  cuInit(0);
  const std::map<std::string, void (*)()> scenarios{{"kernels", Kernels},
                                                    {"long", Long},
                                                    {"copies", Copies},
                                                    {"long_names", LongNames},
                                                    {"retain", Retain},
                                                    {"poll", Poll},
                                                    {"queries", Queries},
                                                    {"run_ahead", RunAhead},
                                                    {"hang_on_gpu", HangOnGpu},
                                                    {"brief_threads", BriefThreads},
                                                    {"paused", Paused},
                                                    {"seconds", Seconds},
                                                    {"xla", Xla},
                                                    {"mapped", Mapped},
                                                    {"captured_alike", CapturedAlike<-1>},
                                                    {"captured_idle", CapturedAlike<1>},
                                                    {"captured_step", CapturedStep},
                                                    {"ops", Ops},
                                                    {"autograd", Autograd},
                                                    {"symmetric_memory", SymmetricMemory},
                                                    {"send_in_place", SendInPlace},
                                                    {"everything", Everything},
                                                    {"halo", Halo},
                                                    {"train", Train},
                                                    {"captured", Captured},
                                                    {"threads", Threads},
                                                    {"fork", Fork},
                                                    {"reset", Reset},
                                                    {"hang", Hang},
                                                    {"leak", Leak},
                                                    {"exhaust", Exhaust},
                                                    {"pool", LeakInPool},
                                                    {"abort", Abort},
                                                    {"profile", Profile},
                                                    {"import_late", ImportLate},
                                                    {"absent", Astray<3, false>},
                                                    {"absent_at_once", Astray<0, false>},
                                                    {"order", Astray<3, true>}};
  scenarios.at(words[0])();
  std::printf("rank %d is done\n", rank);
  return with_mpi ? MPI_Finalize() : 0;
}
