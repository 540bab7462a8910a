// The body of every generated wrapper.
//
// A wrapper's frame holds nothing with a destructor and catches nothing. An MPI error handler may
// throw through the wrapper, and the program's unwinder must then never call into our private C++
// runtime.
#pragma once

#include <atomic>
#include <type_traits>

#include "collector/clock.h"
#include "preload/gpu.h"
#include "preload/mpi/mpi_thread.h"
#include "preload/mpi/next.h"
#include "preload/mpi/other_mpis.h"

namespace libprof::mpi {

// A wrapper passes a `forward` and a probe to the functions below. `forward` makes the real call.
// It is given the time of the call's begin, or 0 if the call is not recorded.
//
// A probe holds a call's arguments and knows what they mean. Every probe has these two functions:
//
//   CallTarget Target(const Abi&) const;
//   void Record(MpiThread&, const Call&, int result) noexcept;
//
// The following are optional.
//
//   void Prepare(MpiThread&) noexcept;
//     Runs first, and may change the arguments that `forward` passes on. If the probe declares a
//     type Room, Prepare also gets a Room, which lasts for the length of the call.
//   bool Repeat(MpiThread&, CallRecorder&, const Call&) noexcept;
//     Adds a successful call from the memo, or returns false and leaves the call to Record.
//   void Release(MpiThread&) noexcept;
//     Runs last, and gives back what Prepare has borrowed.
//
// The probe of a call that may be a poll has the next three functions, and may have the fourth.
//
//   bool FoundNothing(const Abi&) const;
//   uint64_t Asked(const Abi&) const;
//     Returns a hash of what the poll asks about. It runs before Prepare.
//   void RecordPoll(MpiThread&, const Call&, uint64_t subject) noexcept;
//   void Announce(MpiThread&) noexcept;
//     Runs before the real call, but may be skipped while the poll repeats the call before it.
template <typename Probe>
struct RoomOf {
  struct Type {};
};
template <typename Probe>
requires requires { typename Probe::Room; }
struct RoomOf<Probe> {
  using Type = typename Probe::Room;
};

template <typename Probe>
concept Polls = requires {
  &Probe::FoundNothing;
};

// Most calls need none of the checks in Intercept. The probes that programs use most therefore have
// a "plain form", a fast path without those checks. A poll takes its plain form when it repeats the
// call before it.
template <typename Probe>
concept HasPlainForm = Polls<Probe> || requires {
  &Probe::Repeat;
} || Probe::kIsFrequent;

// Functions that are not inlined get copies, so that the probe and the call can stay in registers.
template <bool kPlain, typename Probe>
[[gnu::always_inline]] inline void RecordCall(MpiThread& thread, Probe& probe, Call& call,
                                              uint64_t subject, int result) noexcept {
  const auto end = [&]() LIBPROF_INLINE {
    call.end_ticks = Clock::End<kPlain>(call.begin_ticks);
    if constexpr (Polls<Probe> && kPlain)
      call.begin_ticks = thread.recorder().EstimateBegin(call.begin_ticks, call.end_ticks);
  };
  if constexpr (Polls<Probe>) {
    if (result == 0 && probe.FoundNothing(thread.abi())) [[likely]] {
      if (thread.TryRecordUntimedPoll<kPlain>(call, subject)) [[likely]]
        return;
      end();
      return Probe(probe).RecordPoll(thread, Call(call), subject);
    }
  }
  end();
  if constexpr (requires { &Probe::Repeat; }) {
    const auto repeat = [&](CallRecorder& recorder)
                            LIBPROF_INLINE { return probe.Repeat(thread, recorder, call); };
    if (result == 0 && thread.TryRecord<kPlain>(call, repeat)) [[likely]]
      return;
    Probe(probe).Record(thread, Call(call), result);
  } else if constexpr (Polls<Probe>) {
    Probe(probe).Record(thread, Call(call), result);
  } else {
    probe.Record(thread, Call(call), result);
  }
}

// `kPlain`: PlainThread has allowed it.
template <bool kPlain, typename Probe, typename Forward>
[[gnu::always_inline]] inline int InterceptOn(MpiThread& thread, const Function& function,
                                              const void* return_address, Probe& probe,
                                              Forward forward) {
  static_assert(std::is_trivially_destructible_v<Probe>);
  if (!kPlain) thread.meter().Enter();
  typename RoomOf<Probe>::Type room;
  Call call{.function = &function,
            .return_address = kPlain ? reinterpret_cast<uintptr_t>(return_address)
                                     : thread.Locate(return_address),
            .frame = reinterpret_cast<uintptr_t>(&room)};
  uint64_t subject = 0;
  if constexpr (Polls<Probe> && !kPlain)
    subject = MpiThread::SubjectOf(function, call.return_address, probe.Asked(thread.abi()));
  if constexpr (requires { probe.Prepare(thread, room); }) {
    probe.Prepare(thread, room);
  } else if constexpr (requires { probe.Prepare(thread); }) {
    probe.Prepare(thread);
  }
  const auto now = []() LIBPROF_INLINE { return Clock::Now<kPlain>(); };
  if constexpr (Polls<Probe> && kPlain) {
    CallRecorder& recorder = thread.recorder();
    subject = recorder.spin_subject();
    recorder.Reenter(call, [&]() LIBPROF_INLINE {
      return recorder.spins_blind() ? recorder.last_ticks() : now();
    });
  } else {
    if constexpr (requires { probe.Announce(thread); }) probe.Announce(thread);
    thread.recorder().Enter<kPlain>(call, probe.Target(thread.abi()), now);
  }
  const int result = forward(call.begin_ticks);
  RecordCall<kPlain>(thread, probe, call, subject, result);
  if constexpr (requires { probe.Release(thread); }) probe.Release(thread);
  if (!kPlain) thread.meter().Leave(call.begin_ticks, call.end_ticks);
  return result;
}

// The calling thread if this call may take its plain form, or else null.
template <typename Probe>
[[gnu::always_inline]] inline MpiThread* PlainThread(const Function& function, const void* site,
                                                     const Probe& probe) noexcept {
  if constexpr (HasPlainForm<Probe>) {
    MpiThread* thread = ready_thread;
    if (thread == nullptr) [[unlikely]]
      return nullptr;
    if constexpr (Polls<Probe>) {
      // A subject with a call path never fits, and a call of another MPI has none.
      const uint64_t subject = MpiThread::SubjectOf(function, reinterpret_cast<uintptr_t>(site),
                                                    probe.Asked(thread->abi()));
      if (thread->recorder().IsSpinning(subject) && Clock::uses_counter()) [[likely]]
        return thread;
    } else if (!routes_by_caller.load(std::memory_order_relaxed) &&
               !cuda::is_running.load(std::memory_order_relaxed) && thread->TryEnterPlain())
        [[likely]] {
      return thread;
    }
  }
  return nullptr;
}

template <typename Probe, typename Forward>
[[gnu::always_inline]] inline int Intercept(const Function& function, const void* return_address,
                                            Probe&& probe, Forward forward) {
  MpiThread* thread = ready_thread;
  if (thread == nullptr) [[unlikely]] {
    thread = AttachThread();
    if (thread == nullptr) return forward(0);
  }
  return InterceptOn<false>(*thread, function, return_address, probe, forward);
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
  return Intercept<FreeType&>(function, return_address, probe, [&](uint64_t begin_ticks) {
    NoteFreedType(probe.type, begin_ticks != 0 ? begin_ticks : Clock::Now());
    return forward(begin_ticks);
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
  const int result = forward(0);
  probe.RecordFirst(function, return_address, begin_ticks, result);
  return result;
}

}  // namespace libprof::mpi
