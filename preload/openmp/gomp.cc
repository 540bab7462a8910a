#include "preload/openmp/gomp.h"

#include <dlfcn.h>

#include <algorithm>
#include <array>
#include <atomic>
#include <cstring>
#include <utility>

#include "collector/log.h"
#include "preload/modules.h"
#include "preload/openmp/team.h"

namespace libprof::openmp {
namespace {

enum class Role : uint8_t {
  kTeam,          // Takes an outlined function and its data, and runs it on every thread.
  kReducingTeam,  // The same, but it reads the first word of the data.
  kWait,          // A barrier or a lock.
  kTask,          // Takes an outlined function that may run later, inside a wait.
};

struct Entry {
  std::string_view name;
  Role role;
};

constexpr auto kEntries = std::to_array<Entry>({
    {"GOMP_parallel", Role::kTeam},
    {"GOMP_parallel_sections", Role::kTeam},
    {"GOMP_parallel_loop_static", Role::kTeam},
    {"GOMP_parallel_loop_dynamic", Role::kTeam},
    {"GOMP_parallel_loop_guided", Role::kTeam},
    {"GOMP_parallel_loop_runtime", Role::kTeam},
    {"GOMP_parallel_loop_nonmonotonic_dynamic", Role::kTeam},
    {"GOMP_parallel_loop_nonmonotonic_guided", Role::kTeam},
    {"GOMP_parallel_loop_nonmonotonic_runtime", Role::kTeam},
    {"GOMP_parallel_loop_maybe_nonmonotonic_runtime", Role::kTeam},
    {"GOMP_parallel_reductions", Role::kReducingTeam},
    {"GOMP_barrier", Role::kWait},
    {"GOMP_barrier_cancel", Role::kWait},
    {"GOMP_loop_end", Role::kWait},
    {"GOMP_loop_end_cancel", Role::kWait},
    {"GOMP_sections_end", Role::kWait},
    {"GOMP_sections_end_cancel", Role::kWait},
    {"GOMP_single_copy_start", Role::kWait},
    {"GOMP_single_copy_end", Role::kWait},
    {"GOMP_critical_start", Role::kWait},
    {"GOMP_critical_name_start", Role::kWait},
    {"GOMP_ordered_start", Role::kWait},
    {"GOMP_taskwait", Role::kWait},
    {"GOMP_taskwait_depend", Role::kWait},
    {"GOMP_taskgroup_end", Role::kWait},
    {"omp_set_lock", Role::kWait},
    {"omp_set_lock_", Role::kWait},
    {"omp_set_nest_lock", Role::kWait},
    {"omp_set_nest_lock_", Role::kWait},
    {"GOMP_task", Role::kTask},
    {"GOMP_taskloop", Role::kTask},
    {"GOMP_taskloop_ull", Role::kTask},
});

// Wheels bring their own copies of the runtime, and each has its own wrappers.
constexpr size_t kMaxRuntimes = 6;
std::array<std::array<std::atomic<void*>, kEntries.size()>, kMaxRuntimes> targets{};

// All arguments are integers or pointers. A wrapper passes on as many as any of its role takes.
using Word = uintptr_t;
using Outlined = void (*)(void*);

struct Block {
  Word first_word;
  Outlined function;
  void* data;
  Team* team;
};

void RunMember(void* argument) {
  const Block& block = *static_cast<const Block*>(argument);
  Enter(block.team);
  block.function(block.data);
  Leave();
}

// The outlined function begins at the line of the directive, where its call need not be.
uintptr_t SiteOf(Outlined function) { return reinterpret_cast<uintptr_t>(function) + 1; }

[[gnu::noinline]] Word StartTeam(Outlined function, void* data, Word a, Word b, Word c, Word d,
                                 Word e, Word f, void* target, bool reduces) {
  Block block{0, function, data, BeginRegion(SiteOf(function))};
  if (reduces) std::memcpy(&block.first_word, data, sizeof block.first_word);
  const Word result =
      reinterpret_cast<Word (*)(Outlined, void*, Word, Word, Word, Word, Word, Word)>(target)(
          RunMember, &block, a, b, c, d, e, f);
  if (block.team != nullptr) EndRegion(*block.team);
  return result;
}

// The runtime copies a task's data, so nothing can be added to that. Instead, each of a program's
// outlined functions gets a thunk of its own. Past the last, a task is not timed.
constexpr size_t kThunks = 128;
std::array<std::atomic<Outlined>, kThunks> task_functions{};

[[gnu::noinline]] void RunTask(void* data, size_t index) {
  const bool was_waiting = Resume();
  Enter(nullptr);
  task_functions[index].load(std::memory_order_relaxed)(data);
  Leave();
  if (was_waiting) Pause();
}

Outlined ThunkFor(Outlined function) {
  static constexpr auto kAll = []<size_t... kIndices>(std::index_sequence<kIndices...>) {
    return std::array<Outlined, kThunks>{[](void* data) { RunTask(data, kIndices); }...};
  }
  (std::make_index_sequence<kThunks>());
  for (size_t index = 0; index < kThunks; ++index) {
    Outlined known = task_functions[index].load();
    if (known == nullptr && task_functions[index].compare_exchange_strong(known, function))
      return kAll[index];
    if (known == function) return kAll[index];
  }
  return function;
}

template <size_t kRuntime, size_t kEntry>
struct Wrapper {
  static void* Target() { return targets[kRuntime][kEntry].load(std::memory_order_relaxed); }

  static Word OfTeam(Outlined function, void* data, Word a, Word b, Word c, Word d, Word e,
                     Word f) {
    return StartTeam(function, data, a, b, c, d, e, f, Target(),
                     kEntries[kEntry].role == Role::kReducingTeam);
  }

  // It ends in a jump, so that another tool's OMPT still has the program for the caller.
  static Word OfLlvmsTeam(Outlined function, void* data, Word a, Word b, Word c, Word d, Word e,
                          Word f) {
    next_site = SiteOf(function);
    return reinterpret_cast<decltype(&OfTeam)>(Target())(function, data, a, b, c, d, e, f);
  }

  static Word OfWait(Word argument) {
    Pause();
    const Word result = reinterpret_cast<Word (*)(Word)>(Target())(argument);
    Resume();
    return result;
  }

  // A loop of tasks also waits for them.
  static void OfTask(Outlined function, Word a, Word b, Word c, Word d, Word e, Word f, Word g,
                     Word h, Word i, Word j) {
    Pause();
    reinterpret_cast<decltype(&OfTask)>(Target())(ThunkFor(function), a, b, c, d, e, f, g, h, i, j);
    Resume();
  }

  static void* Address(bool is_llvms) {
    if constexpr (kEntries[kEntry].role == Role::kWait) {
      return reinterpret_cast<void*>(&OfWait);
    } else if constexpr (kEntries[kEntry].role == Role::kTask) {
      return reinterpret_cast<void*>(&OfTask);
    } else {
      return reinterpret_cast<void*>(is_llvms ? &OfLlvmsTeam : &OfTeam);
    }
  }
};

template <size_t... kIndices>
void* WrapperOf(size_t runtime, size_t entry, bool is_llvms,
                std::index_sequence<kIndices...> /*all*/) {
  const std::array all{
      Wrapper<kIndices / kEntries.size(), kIndices % kEntries.size()>::Address(is_llvms)...};
  return all[runtime * kEntries.size() + entry];
}

size_t EntryNamed(std::string_view name) {
  return static_cast<size_t>(std::ranges::find(kEntries, name, &Entry::name) - kEntries.begin());
}

enum class Maker : uint8_t { kGcc, kLlvm, kOther };

// Intel's runtime is LLVM's, and a file named libgomp may be a link to it. Anything else is another
// tool's wrapper, or ours.
Maker MakerOf(void* function) {
  Dl_info place{};
  if (dladdr(function, &place) == 0) return Maker::kOther;
  const std::string_view name = FileName(place.dli_fname);
  if (name.starts_with("libomp") || name.starts_with("libiomp")) return Maker::kLlvm;
  void* runtime = name.starts_with("libgomp") ? OpenLoaded(place.dli_fname) : nullptr;
  if (runtime == nullptr) return Maker::kOther;
  const bool is_llvms = LookUp(runtime, "__kmpc_fork_call") != nullptr;
  dlclose(runtime);
  return is_llvms ? Maker::kLlvm : Maker::kGcc;
}

// LLVM's runtime is timed through OMPT, which only lacks the place of a region that GCC compiled.
void* ChooseGompWrapper(const HookProvider::Candidate& candidate) {
  void* target = candidate.Destination();
  const Maker maker = target != nullptr ? MakerOf(target) : Maker::kOther;
  const size_t entry = EntryNamed(candidate.name);
  if (maker == Maker::kOther || (maker == Maker::kLlvm && kEntries[entry].role >= Role::kWait))
    return nullptr;
  for (size_t runtime = 0; runtime < kMaxRuntimes; ++runtime) {
    std::atomic<void*>& known = targets[runtime][entry];
    if (known != nullptr && known != target) continue;
    known = target;
    return WrapperOf(runtime, entry, maker == Maker::kLlvm,
                     std::make_index_sequence<kMaxRuntimes * kEntries.size()>());
  }
  log::WarnOnce("the process has loaded libgomp over 6 times; later copies' regions are not timed");
  return nullptr;
}

}  // namespace

const HookProvider& GompHookProvider() {
  static constexpr HookProvider kHookProvider{
      [](const Import& import) {
        return (import.name.starts_with("GOMP_") || import.name.starts_with("omp_set_")) &&
               EntryNamed(import.name) != kEntries.size();
      },
      ChooseGompWrapper};
  return kHookProvider;
}

}  // namespace libprof::openmp
