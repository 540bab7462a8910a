#include "preload/mpi/probes/plain.h"

#include "preload/gpu.h"

namespace libprof::mpi {
namespace {

void SetPaused(Session& session, bool paused) {
  // The new epoch makes every thread see this.
  if (session.paused.exchange(paused) != paused) ++handle_epoch;
}

void RecordEnd(MpiThread& thread, const Call& call, int result) {
  if (result != 0) return Plain::Record(thread, call, result);
  thread.RecordStartup(call);
}

}  // namespace

void Plain::Record(MpiThread& thread, const Call& call, int result) noexcept {
  thread.Record(call, [&]() LIBPROF_INLINE { thread.AddBareCall(call, result); });
}

void Abort::Prepare(MpiThread& thread) noexcept {
  cuda::FlushAll();
  thread.session().file->NoteExitReason(Heartbeat::ExitReason::kAborted, 0);
}

void Finalize::Prepare(MpiThread& /*thread*/) noexcept { cuda::FlushCompleted(); }

void Finalize::Record(MpiThread& thread, const Call& call, int result) noexcept {
  SetPaused(thread.session(), false);
  RecordEnd(thread, call, result);
  if (result != 0) return;
  thread.session().awaits_finalize = false;
  if (!thread.session().worlds.HasSessions()) EndSession();
}

void FinalizeSession::Prepare(MpiThread& thread) const noexcept {
  if (session_ != nullptr)
    thread.session().worlds.RemoveSession(thread.abi().HandleAt(session_, 0));
}

// Another session may follow, so the trace ends only when the process does.
void FinalizeSession::Record(MpiThread& thread, const Call& call, int result) noexcept {
  RecordEnd(thread, call, result);
}

void Control::Record(MpiThread& thread, const Call& call, int result) const noexcept {
  if (level == 1) SetPaused(thread.session(), false);
  Plain::Record(thread, call, result);
  if (level == 0) SetPaused(thread.session(), true);
  if (level == 0 || level == 1) cuda::Pause(level == 0);
}

}  // namespace libprof::mpi
