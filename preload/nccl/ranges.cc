#include <algorithm>

#include "preload/nccl/communicators.h"
#include "preload/nccl_ranges.h"
#include "proto/settings.h"

namespace libprof::nccl {
namespace {

// The operations that a thread has called and NCCL has not launched. It launches a kernel for each
// communicator, when the outermost group ends or, outside a group, in the call itself.
struct Pending {
  int depth = 0;
  uint64_t group = 0;
  std::vector<uint64_t> communicators;
};

bool IsOn() {
  static const bool on = kNcclSetting.Read() != "off";
  return on;
}

NcclFunction FunctionOf(std::string_view name) {
  constexpr std::string_view kPrefix = "nccl";
  return name.starts_with(kPrefix) ? FunctionNamed(name.substr(kPrefix.size()))
                                   : NcclFunction::kOther;
}

// The payloads of a split and a shrink describe the parent, so only this one is believed.
void NoteMembers(const Arguments& made) {
  if (made.communicator == 0 || made.members <= 0) return;
  const std::shared_ptr<Communicator> known = FindCommunicator(made.communicator);
  if (known->has_plugin()) return;
  // A range does not say which of a process's several members it is for.
  const int member = known->is_described() ? -1 : made.member;
  KeepCommunicator(made.communicator,
                   std::make_shared<Communicator>(made.communicator, made.members, member, false));
}

}  // namespace

void BeginCall(ThreadRecorder& thread, std::string_view name, const Arguments& arguments) {
  const NcclFunction function = FunctionOf(name);
  if (function == NcclFunction::kOther || !arguments.bytes || !IsOn()) return;
  const std::shared_ptr<Communicator> communicator = FindCommunicator(arguments.communicator);
  if (communicator->has_plugin()) return;

  auto& pending = PerThread<Pending>();
  std::vector<uint64_t>& used = pending.communicators;
  if (used.empty()) pending.group = NextGroup();
  const auto place =
      static_cast<size_t>(std::ranges::find(used, arguments.communicator) - used.begin());
  if (place == used.size()) used.push_back(arguments.communicator);

  Communicator::Operation operation{.function = function,
                                    .bytes = *arguments.bytes,
                                    .peer = arguments.peer,
                                    .launch = LaunchId(pending.group, place, 0)};
  if (arguments.communicator != 0) {
    operation.sequence = communicator->NextSequence(function, arguments.peer);
  }
  communicator->Record(thread, operation);
}

void EndCall(ThreadRecorder& thread, std::string_view name, uint64_t begin_ticks,
             const Arguments& arguments) {
  if (name.starts_with("ncclCommInitRank")) return NoteMembers(arguments);
  auto& pending = PerThread<Pending>();
  if (name == "ncclGroupStart") {
    ++pending.depth;
  } else if (name == "ncclGroupEnd") {
    pending.depth = std::max(pending.depth - 1, 0);
  } else if (FunctionOf(name) == NcclFunction::kOther) {
    return;
  }
  if (pending.depth != 0) return;
  const auto kernels = static_cast<uint32_t>(pending.communicators.size());
  pending.communicators.clear();
  for (uint32_t place = 0; place < kernels; ++place) {
    RecordLaunch(thread, LaunchId(pending.group, place, 0), begin_ticks, place, kernels);
  }
}

}  // namespace libprof::nccl
