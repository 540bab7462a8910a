// The body of every generated wrapper.
//
// A wrapper's frame holds nothing with a destructor and catches nothing. An error handler may throw
// through it, and the program's unwinder must then have no business with our private C++ runtime.
#pragma once

#include <atomic>
#include <type_traits>

#include "collector/clock.h"
#include "preload/mpi/mpi_thread.h"
#include "preload/mpi/next.h"

namespace libprof::mpi {

// A probe holds a call's arguments and knows what they mean. It has
//   CallTarget Target(const Abi&) const;
//   void Record(MpiThread&, const Call&, int result) noexcept;
// and may have
//   void Prepare(MpiThread&) noexcept;
// which runs first, and may change the arguments that `forward` passes on. One whose calls go into
// the memo also has
//   Arguments Key() const;
//   bool Repeat(MpiThread&, const Call&, const CallMemo::Entry&) noexcept;
// which records a successful call from its entry, or returns false and leaves it to Record. One
// whose Prepare borrows something has
//   void Release(MpiThread&) noexcept;
// which runs last.
template <typename Probe, typename Forward>
[[gnu::always_inline]] inline int Intercept(const Function& function, const void* return_address,
                                            Probe&& probe, Forward forward) {
  static_assert(std::is_trivially_destructible_v<std::remove_reference_t<Probe>>);
  MpiThread* thread = ready_thread;
  if (thread == nullptr) [[unlikely]] {
    thread = AttachThread();
    if (thread == nullptr) return forward();
  }
  const uintptr_t site = thread->Locate(return_address);
  if constexpr (requires { probe.Prepare(*thread); }) probe.Prepare(*thread);

  constexpr bool kRepeats = requires { probe.Key(); };
  const CallMemo::Entry* entry = nullptr;
  if constexpr (kRepeats) entry = thread->Recall(&function, site, probe.Key());

  Call call;
  call.function = &function;
  call.return_address = site;
  call.begin_ticks = Clock::Now();
  if (entry == nullptr || !thread->recorder().TryEnter(call, entry->shape)) [[unlikely]] {
    entry = nullptr;
    thread->Enter(call, probe.Target(thread->abi()));
  }
  const int result = forward();
  call.end_ticks = Clock::Now();
  const auto finish = [&]() LIBPROF_INLINE {
    if constexpr (requires { probe.Release(*thread); }) probe.Release(*thread);
    return result;
  };
  if constexpr (kRepeats) {
    if (entry != nullptr) [[likely]] {
      if (result == 0 && probe.Repeat(*thread, call, *entry)) [[likely]]
        return finish();
      if (ready_thread != nullptr) thread->Describe(call, probe.Target(thread->abi()));
    }
  }
  probe.Record(*thread, call, result);
  return finish();
}

// MPI_Type_free makes every thread forget the sizes that it knows, both before and after, since
// another thread may be given the handle in between. That holds where it is not recorded too.
struct FreeType {
  const void* type;
  std::optional<Operation> let_go;

  static CallTarget Target(const Abi& /*abi*/) noexcept { return {}; }
  void Prepare(MpiThread& thread) noexcept;
  void Record(MpiThread& thread, const Call& call, int result) const noexcept;
};

template <typename Forward>
int Intercept(const Function& function, const void* return_address, FreeType probe,
              Forward forward) {
  return Intercept<FreeType&>(function, return_address, probe, [&] {
    NoteFreedType(probe.type);
    ++handle_epoch;
    const int result = forward();
    ++handle_epoch;
    return result;
  });
}

// MPI_Init and MPI_Session_init, before the first of which there is nowhere to record.
struct Init {
  const void* session = nullptr;

  static CallTarget Target(const Abi& /*abi*/) noexcept { return {}; }
  void Record(MpiThread& thread, const Call& call, int result) const noexcept;
  void RecordFirst(const Function& function, const void* return_address, uint64_t begin_ticks,
                   int result) const noexcept;
};

template <typename Forward>
int Intercept(const Function& function, const void* return_address, Init probe, Forward forward) {
  if (!BeginStartup()) return Intercept<Init&>(function, return_address, probe, forward);
  const uint64_t begin_ticks = Clock::Now();
  const int result = forward();
  probe.RecordFirst(function, return_address, begin_ticks, result);
  return result;
}

}  // namespace libprof::mpi
