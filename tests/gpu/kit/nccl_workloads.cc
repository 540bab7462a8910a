// NCCL programs with known answers, which cuda_checks.py holds. All ranks share the first GPU.

#include <nccl.h>

#include <array>
#include <thread>
#include <vector>

#include "tests/gpu/kit/gpu.h"

namespace kit {
namespace {

// Each of the ranks sends to the next, which on one rank is itself.
void Exchange(const Gpu& gpu, ncclComm_t communicator, float* from, float* to) {
  CHECK(ncclGroupStart());
  CHECK(ncclSend(from, 512, ncclFloat, (gpu.rank + 1) % gpu.ranks, communicator, gpu.stream));
  CHECK(ncclRecv(to, 512, ncclFloat, (gpu.rank + gpu.ranks - 1) % gpu.ranks, communicator,
                 gpu.stream));
  CHECK(ncclGroupEnd());
}

ncclComm_t Connect(const Gpu& gpu) {
  // NCCL refuses two ranks on one GPU, unless it takes them for two hosts.
  setenv("NCCL_HOSTID", ("rank" + std::to_string(gpu.rank)).c_str(), 1);
  ncclUniqueId id{};
  if (gpu.rank == 0) CHECK(ncclGetUniqueId(&id));
  MPI_Bcast(&id, sizeof id, MPI_BYTE, 0, MPI_COMM_WORLD);
  ncclComm_t communicator = nullptr;
  CHECK(ncclCommInitRank(&communicator, gpu.ranks, id, gpu.rank));
  return communicator;
}

void Await(CUstream waiter, CUstream awaited) {
  CUevent event = nullptr;
  CHECK(cuEventCreate(&event, CU_EVENT_DISABLE_TIMING));
  CHECK(cuEventRecord(event, awaited));
  CHECK(cuStreamWaitEvent(waiter, event, 0));
}

// As PyTorch captures them. Three graphs of one all-reduce each are replayed 2, 3 and 4 times. A
// fourth, replayed 5 times, has two communicators, and the all-gather that is called last runs
// first.
void Graphs(const Gpu& gpu) {
  const std::array communicators{Connect(gpu), Connect(gpu)};
  auto* const values = reinterpret_cast<float*>(Allocate(kMiB));
  auto* const gathered = reinterpret_cast<float*>(Allocate(kMiB));
  CUstream side = nullptr;
  CHECK(cuStreamCreate(&side, CU_STREAM_NON_BLOCKING));
  const auto reduce = [&](size_t count) {
    CHECK(ncclAllReduce(values, values, count, ncclFloat, ncclSum, communicators[0], gpu.stream));
  };
  const auto gather = [&] {
    CHECK(ncclAllGather(gathered + 4096, gathered, 1024, ncclFloat, communicators[1], side));
  };
  // NCCL connects its members on first use.
  reduce(1);
  Wait();
  gather();
  Wait();
  std::vector<CUgraphExec> graphs;
  for (const size_t count : {16, 64, 256}) graphs.push_back(gpu.Capture([&] { reduce(count); }));
  graphs.push_back(gpu.Capture([&] {
    Await(side, gpu.stream);
    gpu.Launch(1, 20 * kMs);
    reduce(1024);
    gather();
    Await(gpu.stream, side);
  }));
  for (const int nth : {2, 0, 3, 1}) {
    gpu.Replay(graphs[nth], nth + 2);
    Wait();
  }
  for (CUgraphExec graph : graphs) CHECK(cuGraphExecDestroy(graph));
  for (ncclComm_t communicator : communicators) CHECK(ncclCommDestroy(communicator));
}

// `size` all-reduces, to each of which the last rank comes 30 ms late; 3 broadcasts; 3 exchanges;
// and a graph of one all-reduce, replayed 20 times.
template <bool kHasGraph>
void Operations(const Gpu& gpu) {
  ncclComm_t communicator = Connect(gpu);
  auto* const from = reinterpret_cast<float*>(Allocate(kMiB));
  auto* const to = reinterpret_cast<float*>(Allocate(kMiB));
  const auto reduce = [&](size_t count) {
    CHECK(ncclAllReduce(from, to, count, ncclFloat, ncclSum, communicator, gpu.stream));
  };
  for (int step = 0; step < gpu.size; ++step) {
    if (gpu.rank == gpu.ranks - 1) std::this_thread::sleep_for(std::chrono::milliseconds(30));
    reduce(4096);
    Wait();
  }
  for (int step = 0; step < 3; ++step) {
    CHECK(ncclBroadcast(from, to, 100, ncclFloat, 0, communicator, gpu.stream));
    Exchange(gpu, communicator, from, to);
  }
  Wait();
  if (!kHasGraph) return CHECK(ncclCommDestroy(communicator));
  CUgraphExec graph = gpu.Capture([&] { reduce(16); });
  gpu.Replay(graph, 20);
  Wait();
  CHECK(cuGraphExecDestroy(graph));  // The communicator's end would wait for it.
  CHECK(ncclCommDestroy(communicator));
}

}  // namespace
}  // namespace kit

int main(int argc, char** argv) {  // NOLINT(bugprone-exception-escape)
  return kit::Main(argc, argv,
                   {{"eager", kit::Operations<false>},
                    {"graph", kit::Operations<true>},
                    {"graphs", kit::Graphs}});
}
