// Stands in for libnccl.so.2. A unique id is the name of a file, in which the members of a
// communicator meet before each kernel ends. Data moves only between the members of one process.

#include <fcntl.h>
#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <atomic>
#include <cstring>
#include <memory>
#include <thread>
#include <vector>

#include "tests/gpu/nccl_host.h"

using namespace gpu_double;

struct ncclComm {  // NOLINT(readability-identifier-naming)
  uint64_t hash;
  int ranks;
  int rank;
  std::atomic<uint64_t>* arrivals;  // Null if all its members are in this process.
  PluginHost host{hash, ranks, rank};
  std::vector<Task> tasks;
  uint64_t kernels = 0;
};

namespace {

constexpr uint64_t kBytesPerNs = 1;

struct Group {
  int depth = 0;
  void* handle = nullptr;
  std::vector<ncclComm_t> communicators;
};
thread_local Group group;

void Meet(ncclComm& own) {
  if (own.arrivals == nullptr) return;
  const uint64_t all = ++own.kernels * own.ranks;
  for (++*own.arrivals; *own.arrivals < all;) usleep(20);
}

// What one kernel does. A graph keeps it.
struct Plan {
  ncclComm& own;
  std::vector<Task> tasks;
  bool announces_replays;

  void Announce(bool captured) const { own.host.Announce(tasks, captured); }

  static uint64_t Run(uint64_t begin, void* context) {
    const Plan& plan = *static_cast<Plan*>(context);
    if (plan.announces_replays) std::thread([&] { plan.Announce(true); }).join();
    SleepUntil(begin);
    Meet(plan.own);
    uint64_t bytes = 0;
    for (const Task& task : plan.tasks) bytes += task.function != "Recv" ? task.Bytes() : 0;
    return Now() + 10'000 + bytes / kBytesPerNs;
  }
};

// A message to oneself is a copy, and is dropped if it is in place.
void SendToSelf(ncclComm& own) {
  const auto send = std::ranges::find(own.tasks, "Send", &Task::function);
  const auto receive = std::ranges::find(own.tasks, "Recv", &Task::function);
  if (send == own.tasks.end() || receive == own.tasks.end() || send->peer != own.rank) return;
  if (send->from == receive->to) return own.tasks.clear();
  std::memcpy(receive->to, send->from, send->Bytes());
}

void Launch(ncclComm& own) {
  SendToSelf(own);
  if (own.tasks.empty()) return;
  const Task& first = own.tasks.front();
  const bool captured = IsCapturing(first.stream);
  const bool delayed = HasFault("nccl_delayed");
  auto plan = std::make_unique<Plan>(Plan{own, own.tasks, captured && HasFault("nccl_replays")});
  if (delayed) std::thread([&] { plan->Announce(captured); }).join();
  Kernel kernel{first.IsMessage() ? "_Z22ncclDevKernel_SendRecvPv" : "_Z21ncclDevKernel_GenericPv",
                50'000, Plan::Run, plan.get()};
  // The launch returns at once, as a real one does, and the kernel never ends.
  if (HasFault("nccl_queued")) kernel = {kernel.name, uint64_t{1} << 50};
  void* handle = own.host.StartLaunch(own.tasks);
  cuLaunchKernel(kernel.function(), 8, 1, 1, 544, 1, 1, 0, first.stream, nullptr, nullptr);
  own.host.Stop(handle);
  if (!delayed && !plan->announces_replays) plan->Announce(captured);
  if (captured) std::ignore = plan.release();
}

void SumWithinProcess() {
  const Task& first = group.communicators.front()->tasks.front();
  if (first.function != "AllReduce" || first.type != ncclUint32) return;
  for (size_t i = 0; i < first.count; ++i) {
    unsigned sum = 0;
    for (ncclComm_t own : group.communicators)
      sum += static_cast<const unsigned*>(own->tasks[0].from)[i];
    for (ncclComm_t own : group.communicators) static_cast<unsigned*>(own->tasks[0].to)[i] = sum;
  }
}

ncclResult_t EndGroup() {
  if (--group.depth != 0 || group.communicators.empty()) return ncclSuccess;
  SumWithinProcess();
  for (ncclComm_t own : group.communicators) {
    Launch(*own);
    own->tasks.clear();
  }
  group.communicators.front()->host.Stop(group.handle);
  group = {};
  return ncclSuccess;
}

ncclResult_t Enqueue(ncclComm_t own, Task task) {
  const Range::Payload payload{own->hash, task.Bytes(), task.peer};
  const Range range("nccl" + task.function, &payload);
  if (own->ranks == 1 && !task.IsMessage()) return ncclSuccess;
  ++group.depth;
  if (group.communicators.empty())
    group.handle = own->host.StartGroupCall(IsCapturing(task.stream));
  if (own->tasks.empty()) group.communicators.push_back(own);
  task.group_call = group.handle;
  own->host.NoteCall(task);
  own->tasks.push_back(std::move(task));
  return EndGroup();
}

}  // namespace

// NOLINTBEGIN(readability-inconsistent-declaration-parameter-name)

ncclResult_t ncclGetVersion(int* version) {
  *version = NCCL_VERSION_CODE;
  return ncclSuccess;
}

ncclResult_t ncclGetUniqueId(ncclUniqueId* id) {
  static std::atomic<int> made = 0;
  std::snprintf(id->internal, sizeof id->internal, "nccl-%d-%d", getpid(), ++made);
  return ncclSuccess;
}

ncclResult_t ncclCommInitRank(ncclComm_t* made, int ranks, ncclUniqueId id, int rank) {
  Range range("ncclCommInitRank");
  const int file = open(id.internal, O_RDWR | O_CREAT, 0600);
  if (file < 0 || posix_fallocate(file, 0, sizeof(uint64_t)) != 0) return ncclSystemError;
  void* shared = mmap(nullptr, sizeof(uint64_t), PROT_READ | PROT_WRITE, MAP_SHARED, file, 0);
  close(file);
  const uint64_t hash = std::hash<std::string>()(id.internal);
  *made = new ncclComm{hash, ranks, rank, static_cast<std::atomic<uint64_t>*>(shared)};
  Meet(**made);
  range.result = {.hash = hash, .ranks = ranks, .rank = rank};
  return ncclSuccess;
}

ncclResult_t ncclCommInitAll(ncclComm_t* made, int count, const int* /*devices*/) {
  const Range range("ncclCommInitAll");
  for (int rank = 0; rank < count; ++rank) made[rank] = new ncclComm{0xa11, count, rank, nullptr};
  return ncclSuccess;
}

ncclResult_t ncclCommDestroy(ncclComm_t own) {
  const Range range("ncclCommDestroy");
  delete own;
  return ncclSuccess;
}

ncclResult_t ncclGroupStart() {
  const Range range("ncclGroupStart");
  ++group.depth;
  return ncclSuccess;
}

ncclResult_t ncclGroupEnd() {
  const Range range("ncclGroupEnd");
  return EndGroup();
}

ncclResult_t ncclAllReduce(const void* from, void* to, size_t count, ncclDataType_t type,
                           ncclRedOp_t /*op*/, ncclComm_t own, cudaStream_t stream) {
  return Enqueue(own, {"AllReduce", count, type, 0, from, to, stream});
}

ncclResult_t ncclAllGather(const void* from, void* to, size_t count, ncclDataType_t type,
                           ncclComm_t own, cudaStream_t stream) {
  return Enqueue(own, {"AllGather", count, type, 0, from, to, stream});
}

ncclResult_t ncclBroadcast(const void* from, void* to, size_t count, ncclDataType_t type, int root,
                           ncclComm_t own, cudaStream_t stream) {
  return Enqueue(own, {"Broadcast", count, type, root, from, to, stream});
}

ncclResult_t ncclSend(const void* from, size_t count, ncclDataType_t type, int peer, ncclComm_t own,
                      cudaStream_t stream) {
  return Enqueue(own, {"Send", count, type, peer, from, nullptr, stream});
}

ncclResult_t ncclRecv(void* to, size_t count, ncclDataType_t type, int peer, ncclComm_t own,
                      cudaStream_t stream) {
  return Enqueue(own, {"Recv", count, type, peer, nullptr, to, stream});
}

// NOLINTEND(readability-inconsistent-declaration-parameter-name)
