#include "preload/mpi/intercept.h"

namespace libprof::mpi {

void Init::Record(MpiThread& thread, const Call& call, int result) const noexcept {
  if (result != 0) return thread.Record(call, [&] { thread.AddPlainCall(call, result); });
  thread.Guarded([&] {
    if (session != nullptr) {
      thread.session().worlds.AddSession(thread.abi().HandleAt(session, 0));
    } else {
      thread.session().awaits_finalize = true;
    }
  });
  thread.RecordStartup(call);
}

void Init::RecordFirst(const Function& function, const void* return_address, uint64_t begin_ticks,
                       int result) const noexcept {
  const uint64_t returned_ticks = Clock::End(begin_ticks);
  MpiThread* thread = EndStartup(begin_ticks, result == 0 ? session : nullptr);
  if (thread == nullptr) return;
  // Our own start is neither MPI's time nor the program's. So the call keeps its length, and is
  // moved to end where the program goes on.
  const uint64_t now_ticks = std::max(Clock::Now(), returned_ticks);
  thread->session().file->AddOverhead(now_ticks - returned_ticks);
  thread->RecordStartup({.function = &function,
                         .return_address = reinterpret_cast<uintptr_t>(return_address),
                         .begin_ticks = begin_ticks + (now_ticks - returned_ticks),
                         .end_ticks = now_ticks,
                         .frame = 1});
}

void FreeType::Prepare(MpiThread& thread) noexcept {
  if (type == nullptr) return;
  thread.Guarded([&] { let_go = thread.session().origins.LetGo(thread.abi().HandleAt(type, 0)); });
}

void FreeType::Record(MpiThread& thread, const Call& call, int result) const noexcept {
  thread.Record(call, [&] {
    thread.AddBareCall(call, result);
    if (result == 0 && let_go) thread.AddOperation(call, *let_go);
  });
}

}  // namespace libprof::mpi
