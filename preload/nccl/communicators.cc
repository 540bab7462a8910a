#include "preload/nccl/communicators.h"

#include <algorithm>

#include "collector/clock.h"

namespace libprof::nccl {
namespace {

// Under process::TableMutex, and never destroyed.
std::map<uint64_t, std::shared_ptr<Communicator>>& Communicators() {
  static auto* const known = new std::map<uint64_t, std::shared_ptr<Communicator>>;
  return *known;
}

uint32_t PlusOne(int value) { return value < 0 ? 0 : static_cast<uint32_t>(value) + 1; }

bool HasPeer(NcclFunction function) {
  using enum NcclFunction;
  return IsPointToPoint(function) || function == kBroadcast || function == kReduce ||
         function == kGather || function == kScatter;
}

}  // namespace

NcclFunction FunctionNamed(std::string_view name) {
  const auto* const found = std::ranges::find(kNcclFunctionNames, name);
  if (found == kNcclFunctionNames.end()) return NcclFunction::kOther;
  return static_cast<NcclFunction>(found - kNcclFunctionNames.begin());
}

uint64_t Communicator::NextSequence(NcclFunction function, int peer, bool captured) {
  const uint64_t first = captured ? kFirstCaptured : 0;
  const std::lock_guard lock(mutex_);
  return first + sequences_[{function, IsPointToPoint(function) ? peer : 0, captured}]++;
}

void Communicator::Record(ThreadRecorder& thread, const Operation& operation) const {
  thread.Add(
      {.numbers = {.kind = ActivityKind::kNcclOperation,
                   .variant = static_cast<uint8_t>(operation.function),
                   .thread = thread.id(),
                   .graph = operation.capture,
                   .peer_plus_one = HasPeer(operation.function) ? PlusOne(operation.peer) : 0,
                   .member_plus_one = PlusOne(member_),
                   .members = static_cast<uint32_t>(std::max(members_, 0)),
                   .communicator = hash_,
                   .bytes = operation.bytes},
       .name = operation.datatype,
       .detail = operation.method},
      {.begin = Clock::Now(),
       .id = operation.launch,
       .value = operation.sequence ? *operation.sequence + 1 : 0});
}

std::shared_ptr<Communicator> FindCommunicator(uint64_t hash) {
  const std::lock_guard lock(process::TableMutex());
  std::shared_ptr<Communicator>& known = Communicators()[hash];
  if (!known) known = std::make_shared<Communicator>(hash, 0, -1, false);
  return known;
}

void KeepCommunicator(uint64_t hash, std::shared_ptr<Communicator> communicator) {
  const std::lock_guard lock(process::TableMutex());
  Communicators()[hash] = std::move(communicator);
}

uint64_t NextGroup() noexcept {
  static std::atomic<uint64_t> groups = 0;
  return ++groups;
}

void RecordLaunch(ThreadRecorder& thread, uint64_t id, uint64_t since_ticks, uint32_t kernel,
                  uint32_t kernels) {
  const uint64_t now = std::max(Clock::Now(), since_ticks);
  thread.Add({.numbers = {.kind = ActivityKind::kNcclLaunch,
                          .thread = thread.id(),
                          .member_plus_one = kernel + 1,
                          .members = kernels}},
             {.begin = now, .id = id, .value = now - since_ticks});
}

}  // namespace libprof::nccl
