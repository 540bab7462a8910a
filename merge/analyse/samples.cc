#include "merge/analyse/samples.h"

#include "merge/analyse/tally.h"

namespace libprof {
namespace {

constexpr size_t kChainLength = 3;

bool IsRuntime(const Source& frame) {
  constexpr auto kModules = std::to_array<std::string_view>(
      {"libc.so", "libc-",      "libm.so",     "libm-",    "libmvec",     "libpthread", "librt",
       "ld-",     "linux-vdso", "libstdc++",   "libgcc_s", "libgfortran", "libgomp",    "libomp",
       "libiomp", "libmpi",     "libopen-pal", "mca_",     "libucs",      "libprof."});
  return frame.function == "_start" || std::ranges::any_of(kModules, [&](std::string_view module) {
           return frame.address.starts_with(module);
         });
}

}  // namespace

uint32_t Samples::ChainOf(uint32_t stack) {
  if (const auto known = stack_chains_.find(stack); known != stack_chains_.end()) {
    return known->second;
  }
  const std::vector<Source>& frames = names_.OfStack(stack);
  Chain chain;
  for (const Source& frame : frames) {
    const bool nameless_caller = !chain.empty() && frame.function.empty();
    if (chain.size() == kChainLength || IsRuntime(frame) || nameless_caller) continue;
    std::string function = frame.Function();
    if (chain.empty() || chain.back() != function) chain.push_back(std::move(function));
  }
  if (chain.empty()) chain.push_back((frames.empty() ? Source{} : frames.front()).Function());
  const auto [entry, added] = chain_ids_.try_emplace(chain, chains_.size());
  if (added) chains_.push_back(chain);
  return stack_chains_[stack] = entry->second;
}

void Samples::Add(uint32_t row, uint32_t stack, const Time& added) {
  count_ += added.count;
  Time& time = times_[{row, ChainOf(stack)}];
  time.count += added.count;
  AddTime(time.all_ns, added.all_ns);
  AddTime(time.critical_ns, added.critical_ns);
  AddTime(by_stack_[stack], added.all_ns);
}

}  // namespace libprof
