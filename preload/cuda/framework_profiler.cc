#include "preload/cuda/framework_profiler.h"

#include <unistd.h>

#include <algorithm>
#include <atomic>
#include <bitset>
#include <mutex>
#include <utility>

#include "collector/clock.h"
#include "preload/modules.h"
#include "proto/cupti_search.h"

namespace libprof::cuda::framework_profiler {
namespace {

using Word = uintptr_t;
// None of them has more than four arguments.
using Arguments = std::array<Word, 4>;
using Function = int(Word, Word, Word, Word);

struct Profile {
  uint32_t calls_in_progress = 0;
  uint64_t last_call_ns = 0;  // 0 before the first.
  bool has_traced = false;
  std::bitset<256> kinds;  // That it has enabled.
  bool holds_slot = false;
  bool has_other_records = false;  // Switched on in a way that we do not follow.
  bool is_for_good = false;

  void Enable(Word kind, bool on) {
    has_traced = has_traced || on;
    kinds[static_cast<uint32_t>(kind) % kinds.size()] = on;
  }
};

// Set by Watch.
const Cupti* watched = nullptr;
void (*on_call)() noexcept = nullptr;
pid_t watched_pid = 0;

std::mutex profile_mutex;
Profile profile;
std::atomic<Cupti::OnRequest*> their_request = nullptr;
std::atomic<Cupti::OnComplete*> their_complete = nullptr;
std::atomic<int64_t> their_loans = 0;
std::atomic<CuptiClock::Reader*> their_clock = nullptr;

void PassRequest(uint8_t** buffer, size_t* bytes, size_t* max_records) {
  their_request.load()(buffer, bytes, max_records);
  if (*buffer != nullptr) ++their_loans;
}

void PassComplete(void* context, uint32_t stream, uint8_t* buffer, size_t bytes, size_t valid) {
  their_complete.load()(context, stream, buffer, bytes, valid);
  --their_loans;
}

struct HookedFunction {
  std::string_view name;
  void (*note)(const Arguments& given);  // Once it has succeeded, under the lock.
};

void NoteNothing(const Arguments& /*given*/) {}
void NoteSlot(const Arguments& /*given*/) { profile.holds_slot = true; }
void NoteKind(const Arguments& given) { profile.Enable(given[0], true); }
void NoteOtherRecords(const Arguments& /*given*/) { profile.has_other_records = true; }
void NoteCall(const Arguments& given) {
  if (static_cast<uint8_t>(given[1]) != 0) NoteOtherRecords(given);
}
void NoteNewInterface(const Arguments& /*given*/) { profile.is_for_good = true; }
void NoteFinalize(const Arguments& /*given*/) {
  profile.kinds.reset();
  profile.holds_slot = profile.has_other_records = false;
  profile.is_for_good = profile.is_for_good || watched->version < kFirstCuptiToRestart;
  their_loans = 0;
}

constexpr std::string_view kRegister = "cuptiActivityRegisterCallbacks";
constexpr auto kHookedFunctions = std::to_array<HookedFunction>({
    {"cuptiSubscribe", NoteSlot},
    {"cuptiSubscribe_v2", NoteSlot},
    {"cuptiUnsubscribe", [](const Arguments&) { profile.holds_slot = false; }},
    {"cuptiFinalize", NoteFinalize},
    {"cuptiSetThreadIdType", NoteNothing},
    {"cuptiActivitySetAttribute", NoteNothing},
    {"cuptiActivityFlushAll", NoteNothing},
    {kRegister, NoteNothing},
    {"cuptiActivityRegisterTimestampCallback",
     [](const Arguments& given) { their_clock = reinterpret_cast<CuptiClock::Reader*>(given[0]); }},
    {"cuptiActivityEnable", NoteKind},
    {"cuptiActivityEnableAndDump", NoteKind},
    {"cuptiActivityDisable", [](const Arguments& given) { profile.Enable(given[0], false); }},
    {"cuptiActivityEnableContext", NoteOtherRecords},
    {"cuptiActivityEnableRuntimeApi", NoteCall},
    {"cuptiActivityEnableDriverApi", NoteCall},
    {"cuptiActivityRegisterCallbacks_v2", NoteNewInterface},
    {"cuptiActivityEnable_v2", NoteNewInterface},
});
std::array<Function*, kHookedFunctions.size()> real_functions;

size_t HookedFunctionNamed(std::string_view name) {
  return static_cast<size_t>(std::ranges::find(kHookedFunctions, name, &HookedFunction::name) -
                             kHookedFunctions.begin());
}

int CallHooked(size_t index, Arguments given) {
  const auto call = [&] { return real_functions[index](given[0], given[1], given[2], given[3]); };
  // A forked child may have inherited the lock.
  if (getpid() != watched_pid) return call();
  std::unique_lock lock(profile_mutex);
  ++profile.calls_in_progress;
  lock.unlock();
  on_call();
  if (kHookedFunctions[index].name == kRegister && given[0] != 0 && given[1] != 0) {
    their_request = reinterpret_cast<Cupti::OnRequest*>(given[0]);
    their_complete = reinterpret_cast<Cupti::OnComplete*>(given[1]);
    given = {reinterpret_cast<Word>(PassRequest), reinterpret_cast<Word>(PassComplete)};
  }
  const int result = call();
  lock.lock();
  if (result == abi::kSuccess) kHookedFunctions[index].note(given);
  profile.last_call_ns = Clock::MonotonicNs();
  --profile.calls_in_progress;
  return result;
}

template <size_t kIndex>
int StandInFor(Word first, Word second, Word third, Word fourth) {
  return CallHooked(kIndex, {first, second, third, fourth});
}

constexpr auto kStandIns = []<size_t... kIndex>(std::index_sequence<kIndex...>) {
  return std::array<Function*, kHookedFunctions.size()>{StandInFor<kIndex>...};
}
(std::make_index_sequence<kHookedFunctions.size()>());

}  // namespace

void Watch(const Cupti& cupti, void (*make_way)() noexcept) {
  watched = &cupti;
  on_call = make_way;
  watched_pid = getpid();
  for (size_t at = 0; at < kHookedFunctions.size(); ++at) {
    real_functions[at] =
        reinterpret_cast<Function*>(LookUp(cupti.library, kHookedFunctions[at].name.data()));
  }
}

std::vector<std::string> Functions() {
  std::vector<std::string> names(kHookedFunctions.size());
  std::ranges::transform(kHookedFunctions, names.begin(), &HookedFunction::name);
  return names;
}

bool Matters(std::string_view function) noexcept {
  return function.starts_with("cupti") && HookedFunctionNamed(function) != kHookedFunctions.size();
}

void* StandIn(std::string_view function, void* real) noexcept {
  if (real == nullptr) return real;
  const size_t index = HookedFunctionNamed(function);
  if (real == reinterpret_cast<void*>(real_functions[index])) {
    return reinterpret_cast<void*>(kStandIns[index]);
  }
  Unfollowed();
  return real;
}

void Unfollowed() noexcept {
  if (getpid() != watched_pid) return;
  {
    const std::lock_guard lock(profile_mutex);
    profile.is_for_good = true;
  }
  on_call();
}

bool IsActive() noexcept {
  // A profiler ends with several calls, and we would only have to make way again for each.
  constexpr uint64_t kQuietNs = 100'000'000;
  const std::lock_guard lock(profile_mutex);
  if (profile.is_for_good || profile.calls_in_progress != 0) return true;
  if (profile.last_call_ns == 0) return false;
  // One that has not traced may be reading counters, which cannot be done beside tracing.
  const bool has_finished = profile.has_traced && their_request != nullptr &&
                            profile.kinds.none() && !profile.has_other_records && their_loans == 0;
  return !has_finished || Clock::MonotonicNs() - profile.last_call_ns < kQuietNs;
}

bool HoldsSlot() noexcept {
  const std::lock_guard lock(profile_mutex);
  return profile.holds_slot;
}

CuptiClock::Reader* GivenClock() noexcept { return their_clock; }

void RestoreBufferCallbacks() noexcept {
  if (their_request != nullptr) watched->register_callbacks(PassRequest, PassComplete);
}

}  // namespace libprof::cuda::framework_profiler
