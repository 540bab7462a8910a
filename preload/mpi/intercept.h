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

// `forward` makes the real call. It is given the Call, or null if that is not recorded.
//
// A probe holds a call's arguments and knows what they mean. It has
//   CallTarget Target(const Abi&) const;
//   void Record(MpiThread&, const Call&, int result) noexcept;
// and may have
//   void Prepare(MpiThread&) noexcept;
// which runs first, and may change the arguments that `forward` passes on. One that may be a poll
// also has
//   bool FoundNothing(const Abi&) const;
//   uint64_t Subject(const Abi&) const;
//   void RecordPoll(MpiThread&, const Call&) noexcept;
// of which the second is a hash of what it asks about. One whose Prepare borrows something has
//   void Release(MpiThread&) noexcept;
// which runs last.
template <typename Probe, typename Forward>
[[gnu::always_inline]] inline int Intercept(const Function& function, const void* return_address,
                                            Probe&& probe, Forward forward) {
  static_assert(std::is_trivially_destructible_v<std::remove_reference_t<Probe>>);
  MpiThread* thread = ready_thread;
  if (thread == nullptr) [[unlikely]] {
    thread = AttachThread();
    if (thread == nullptr) return forward(nullptr);
  }
  thread->meter().Enter();
  Call call;
  call.function = &function;
  call.return_address = thread->Locate(return_address);
  if constexpr (requires { probe.Prepare(*thread); }) probe.Prepare(*thread);
  thread->recorder().Enter(call, probe.Target(thread->abi()), Clock::Now);
  const int result = forward(&call);
  const auto finish = [&](uint64_t end_ticks) LIBPROF_INLINE {
    if constexpr (requires { probe.Release(*thread); }) probe.Release(*thread);
    thread->meter().Leave(call.begin_ticks, end_ticks);
    return result;
  };
  if constexpr (requires { probe.FoundNothing(thread->abi()); }) {
    if (result == 0 && probe.FoundNothing(thread->abi())) {
      if (thread->TryRecordUntimedPoll(call, probe.Subject(thread->abi()))) [[likely]]
        return finish(0);
      call.end_ticks = Clock::End(call.begin_ticks);
      probe.RecordPoll(*thread, call);
      return finish(call.end_ticks);
    }
  }
  call.end_ticks = Clock::End(call.begin_ticks);
  probe.Record(*thread, call, result);
  return finish(call.end_ticks);
}

// MPI_Type_free makes every thread forget the sizes that it knows, also where it is not recorded.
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
  return Intercept<FreeType&>(function, return_address, probe, [&](const Call* call) {
    NoteFreedType(probe.type, call != nullptr ? call->begin_ticks : Clock::Now());
    return forward(call);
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
  const int result = forward(nullptr);
  probe.RecordFirst(function, return_address, begin_ticks, result);
  return result;
}

}  // namespace libprof::mpi
