#include "merge/analyse/samples.h"

#include "merge/analyse/tally.h"
#include "merge/base/symbols.h"

namespace libprof {
namespace {

// Formatting and parsing are a part of what a file costs.
bool DoesFormattedIo(const std::string& function) {
  constexpr auto kParts =
      std::to_array<std::string_view>({"fprintf", "fscanf", "fputs", "fgets", "getline", "getdelim",
                                       "fclose", "_gfortran_transfer_", "_gfortran_st_"});
  return std::ranges::any_of(
      kParts, [&](std::string_view part) { return function.find(part) != std::string::npos; });
}

// The innermost function and its nearest callers. In Python, a framework's function is called by
// many more of the framework's, which tell the user nothing, so the user's own take their place.
Samples::Chain ChainOfStack(uint32_t stack, SourceNames& names) {
  constexpr size_t kChainLength = 3;
  Samples::Chain chain;
  for (const Source& frame : ProgramFrames(stack, names, kChainLength))
    chain.push_back(frame.Function());
  if (chain.empty()) return chain;
  Samples::Chain users{chain.front()};
  for (const Source& frame : UsersScriptFrames(stack, names)) {
    if (users.size() < kChainLength && frame.Function() != users.back())
      users.push_back(frame.Function());
  }
  return users.size() > 1 && users[1] != "<module>" ? users : chain;
}

}  // namespace

void SampleTimes::Add(const Place& place, const TrackSample& sample) {
  Time& time =
      times[{place.row, place.length_class, place.kind, sample.file, sample.state, sample.role}];
  ++time.count;
  AddTime(time.all_ns, sample.weight_ns);
  if (place.is_critical) AddTime(time.critical_ns, sample.weight_ns);
  if (place.is_shown && IsOnCpu(sample.state)) AddTime(on_cpu_ns[sample.stack], sample.weight_ns);
}

void SampleTimes::Merge(SampleTimes other) {
  times.merge(other.times);
  for (const auto& [stack, ns] : other.on_cpu_ns) AddTime(on_cpu_ns[stack], ns);
}

Samples::Kind Samples::KindOf(uint32_t stack) {
  const Catalog::Stack& own = names_.catalog().stacks()[stack];
  const auto owner = [&](const Catalog::Address& any) { return OwnerOf(any, names_.catalog()); };
  const auto first = std::ranges::find_if(own.addresses, [&](const Catalog::Address& any) {
    return owner(any) != CodeOwner::kSystem && owner(any) != CodeOwner::kLibprof;
  });
  Kind kind;
  if (first != own.addresses.end()) kind.owner = owner(*first);
  if (kind.owner != CodeOwner::kProgram || own.addresses.empty()) return kind;
  kind.is_in_region = std::ranges::count(own.addresses, CodeOwner::kOpenMp, owner) != 0;
  // A whole stack ends in the C library, or in `_start` just below it.
  const auto end = own.addresses.end();
  const auto outermost = end - std::min<ptrdiff_t>(end - first, 2);
  kind.is_truncated = std::ranges::count(outermost, end, CodeOwner::kSystem, owner) == 0;
  if (first != own.addresses.begin() && owner(first[-1]) == CodeOwner::kSystem) {
    // For an array, gfortran's library jumps to code that has no name once it is stripped. So does
    // its matmul, but that calls nothing.
    const Source& called = names_.At(own, first[-1]).back();
    kind.is_io = DoesFormattedIo(called.function) ||
                 (called.function.empty() && called.address.starts_with("libgfortran") &&
                  first - own.addresses.begin() >= 3);
  }

  Chain chain = ChainOfStack(stack, names_);
  if (chain.empty()) chain.push_back(names_.At(own, own.addresses.front()).back().Function());
  // OpenBLAS's threads spin in this between their jobs.
  if (chain.front() == "blas_thread_server") return {.owner = CodeOwner::kOpenMp};
  const auto [entry, added] = chain_ids_.try_emplace(chain, chains_.size());
  if (added) chains_.push_back(chain);
  kind.chain = entry->second;
  return kind;
}

uint32_t Samples::QueriedIn(uint32_t stack) {
  uint32_t bits = 0;
  if (queried_.empty()) return bits;
  for (const Source& frame : ShownFrames(stack, names_)) {
    for (size_t at = 0; at < queried_.size(); ++at)
      bits |= IsNamed(frame.Function(), queried_[at]) ? uint32_t{1} << at : 0;
  }
  return bits;
}

std::vector<uint32_t> Samples::KindsOfStacks() {
  const Catalog& catalog = names_.catalog();
  kinds_of_stacks_.resize(catalog.stacks().size());
  std::map<decltype(Kind().Order()), uint32_t> ids;
  for (uint32_t stack = 0; stack < kinds_of_stacks_.size(); ++stack) {
    const Catalog::Stack& own = catalog.stacks()[stack];
    // A site's script stands in for its address, which no sample has.
    const bool is_site =
        !own.script.empty() && std::ranges::count(own.addresses, Catalog::Address::kInScript,
                                                  &Catalog::Address::module) == 0;
    Kind kind = is_site ? Kind() : KindOf(stack);
    if (kind.chain != kNoChain) kind.queried = QueriedIn(stack);
    const auto [entry, added] = ids.try_emplace(kind.Order(), kinds_.size());
    if (added) kinds_.push_back(kind);
    kinds_of_stacks_[stack] = entry->second;
  }
  return kinds_of_stacks_;
}

void Samples::Take(SampleTimes times, const std::vector<uint32_t>& rows) {
  Tally on_cpu;
  entries_.reserve(times.times.size());
  for (const auto& [key, time] : times.times) {
    const auto& [row, length_class, index, file, state, role] = key;
    if (rows[row] == Profile::kPruned) continue;
    const Kind& kind = kinds_[index];
    if (IsOnCpu(state)) on_cpu.Add({time.count, 0, time.all_ns});
    const bool is_io = kind.is_io && (IsOnCpu(state) || state == ThreadState::kIo);
    entries_.push_back({rows[row], kind.chain, file, is_io ? ThreadState::kIo : state, role,
                        kind.owner, kind.is_in_region, kind.is_truncated, time, length_class,
                        kind.queried});
  }
  mean_weight_ns_ = on_cpu.time_ns / static_cast<int64_t>(std::max<uint64_t>(on_cpu.count, 1));
  by_stack_ = std::move(times.on_cpu_ns);
  std::erase_if(by_stack_, [&](const auto& entry) {
    const Kind& kind = kinds_[kinds_of_stacks_[entry.first]];
    return kind.chain == kNoChain || kind.is_io;
  });
}

}  // namespace libprof
