// What the functions of torch.distributed mean.

#include "merge/model/functions.h"
#include "proto/training.h"

namespace libprof {
namespace {

using Operations = std::array<FunctionInfo, 13>;

// A reduction's root is not recorded. Gloo's send ends only once its receive is posted.
constexpr Operations OperationsOf(bool only_enqueues) {
  using enum CollectiveKind;
  Operations all{{{"", "all_gather", Role::kAllToAll, kAllgather},
                  {"", "all_reduce", Role::kAllToAll, kAllreduce},
                  {"", "all_to_all", Role::kWithSome, kAlltoallv},
                  {"", "barrier", Role::kAllToAll, kBarrier},
                  {"", "broadcast", Role::kFromRoot, kBcast},
                  {"", "gather", Role::kToRoot, kGather},
                  {"", "monitored_barrier", Role::kAllToAll, kBarrier},
                  {"", "reduce", Role::kWithSome, kReduce},
                  {"", "reduce_scatter", Role::kAllToAll, kReduceScatter},
                  {"", "scatter", Role::kFromRoot, kScatter},
                  {"", "send", only_enqueues ? Role::kOther : Role::kSynchronousSend},
                  {"", "recv", only_enqueues ? Role::kOther : Role::kReceive},
                  {"", "init_process_group", Role::kOther, kNone, Effect::kStartsMpi}}};
  for (FunctionInfo& one : all) {
    one.is_of_torch = true;
    one.only_enqueues = only_enqueues;
  }
  return all;
}

}  // namespace

const FunctionInfo& InfoOfTorch(std::string_view backend, std::string_view operation) {
  static constexpr Operations kBlocking = OperationsOf(false);
  static constexpr Operations kEnqueued = OperationsOf(true);
  static constexpr FunctionInfo kOther{.is_of_torch = true};
  const Operations& all = backend == kBlockingBackend ? kBlocking : kEnqueued;
  const auto* const found = std::ranges::find(all, operation, &FunctionInfo::plain_name);
  return found != all.end() ? *found : kOther;
}

}  // namespace libprof
