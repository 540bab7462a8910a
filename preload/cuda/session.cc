#include "preload/cuda/session.h"

#include "collector/clock.h"
#include "preload/cuda/framework_profiler.h"
#include "preload/cuda/frameworks.h"
#include "preload/cuda/gpu_monitor.h"
#include "preload/cuda/pauses.h"
#include "proto/cupti_search.h"
#include "proto/settings.h"

namespace libprof::cuda {

Session::Session(TraceFile& file, const Cupti& cupti, BufferQueue& queue, const Hooks& hooks)
    : window_(file.window()),
      cupti_(cupti),
      queue_(queue),
      hooks_(hooks),
      calls_(cupti, kCudaSetting.Read() == "kernels"),
      status_{.cupti_version = cupti.version, .kernels_only = calls_.kernels_only()},
      recorder_(file, ActivityRecorder::Source::kBatches),
      clock_(cupti),
      translator_(calls_, clock_, recorder_, status_),
      reader_(cupti, queue, clock_, translator_, status_),
      records_(cupti, calls_),
      subscriber_(cupti, hooks.look),
      has_frameworks_(MayLoadFrameworks()),
      flushed_ns_(Clock::MonotonicNs()) {}

void Session::Start() {
  // First of all, since its failure is the only sign that another tool has CUPTI.
  const int result = subscriber_.Subscribe();
  if (result == abi::kMultipleSubscribers) {
    throw Unavailable(
        "another profiler has CUPTI, such as Nsight or that of PyTorch or JAX. Run without it, or "
        "set LIBPROF_CUPTI=off");
  }
  if (result != abi::kSuccess) {
    throw Unavailable("CUPTI would not start (" + cupti_.Explain(result) + "). See `prof doctor`");
  }
  hears_start_ = true;
  Claim();
  FollowPauses();
  framework_profiler::Watch(cupti_, hooks_.look);
  has_frameworks_ = HookFrameworks() || has_frameworks_;
  UpdateSubscription();
  WriteStatus();
}

void Session::Claim() {
  cupti_.thread_id_type(&their_thread_ids_);
  cupti_.set_thread_id_type(abi::kSystemThreadIds);
  const int result = cupti_.register_callbacks(hooks_.on_request, hooks_.on_complete);
  if (result != abi::kSuccess) {
    throw Unavailable("CUPTI would take no buffers (" + cupti_.Explain(result) + ")");
  }
  subscriber_.GuardRecords(true);
}

void Session::Leave() {
  records_.TurnOff();
  subscriber_.GuardRecords(false);
  subscriber_.Unsubscribe();
  hears_start_ = false;
}

uint64_t Session::NextLookNs() const {
  // Less than it takes to start a profile and end it.
  constexpr uint64_t kWatchPeriodNs = 25'000'000;
  const uint64_t now_ns = Clock::MonotonicNs();
  if (state_ == State::kLost) return Window::kNever;
  return std::min(window_.EdgeAfter(now_ns),
                  has_frameworks_ ? now_ns + kWatchPeriodNs : Window::kNever);
}

void Session::Do(Job job) {
  reader_.Drain();
  if (const int error = subscriber_.fatal_error(); error != abi::kSuccess) {
    Lose(flushed_ns_, "CUPTI stopped after a fatal error (" + cupti_.Explain(error) + ")");
  }
  try {
    // FollowOthers takes the loader's lock. It is skipped for the jobs that a program's thread may
    // be waiting for while it holds that lock, as at exit.
    if (job <= Job::kFlushCompleted) FollowOthers(job == Job::kFlushCompleted);
    if (state_ == State::kOurs && job != Job::kEnd) FollowPauses();
  } catch (const Unavailable& error) {
    Leave();
    Lose(Clock::MonotonicNs(), error.what());
  }
  if (job == Job::kLook) return;
  if (state_ == State::kOurs) {
    const uint64_t now_ns = Clock::MonotonicNs();
    if (job == Job::kEnd) SetRecords(false);
    Flush(job >= Job::kFlushAll);
    const std::optional<uint64_t> lent_ns = queue_.OldestLoan();
    if (job == Job::kEnd && lent_ns && *lent_ns < now_ns && failed_ns_ == 0) {
      SetGap(*lent_ns, "CUPTI kept some records, or gave them to another profiler");
    }
    if (job == Job::kFlushCompleted) UpdateSubscription();
  }
  if (job == Job::kEnd) subscriber_.GuardRecords(false);
  status_.ended = job >= Job::kFlushAll || state_ != State::kOurs;
  WriteStatus();
}

void Session::FollowOthers(bool probe) {
  if (state_ == State::kLost) return;
  if (HookFrameworks()) {
    has_frameworks_ = probe = true;
    UpdateSubscription();
  }
  const bool is_active = framework_profiler::IsActive();
  // In the first case another profiler has already taken CUPTI, so a flush or any change of ours
  // would spoil that profile.
  if (state_ == State::kOurs && probe && !framework_profiler::HoldsSlot() &&
      subscriber_.IsTaken()) {
    Lose(std::min(flushed_ns_, queue_.OldestLoan().value_or(flushed_ns_)),
         "the program started a profiler of its own, which took CUPTI");
  } else if (state_ == State::kOurs && is_active) {
    StepAside();
  } else if (state_ == State::kLent && !is_active) {
    clock_.Follow(framework_profiler::GivenClock());
    state_ = State::kOurs;
    status_.ended = false;
    has_traced_ = true;
    flushed_ns_ = Clock::MonotonicNs();
    Claim();
  }
}

void Session::StepAside() {
  uint64_t since_ns = Clock::MonotonicNs();
  SetRecords(false);
  Flush(true);
  Leave();
  cupti_.set_thread_id_type(their_thread_ids_);
  framework_profiler::RestoreBufferCallbacks();
  state_ = State::kLent;
  // Work that is still running will end unseen.
  if (!status_.unfinished.empty()) since_ns = status_.unfinished.front().monotonic_ns;
  status_.unfinished.clear();
  status_.unfinished_count = 0;
  SetGap(since_ns, "the program started a profiler of its own, which CUPTI was left to");
  status_.ended = true;
  WriteStatus();
}

void Session::Lose(uint64_t since_ns, const std::string& reason) {
  if (std::exchange(state_, State::kLost) == State::kLost) return;
  subscriber_.GuardRecords(false);
  translator_.EndRound();
  SetGap(since_ns, reason);
  status_.ended = true;
  WriteStatus();
}

// CUPTI has one subscriber slot, which a framework's profiler will want. Where there are
// frameworks, we therefore hold the slot only while the program has called cudaProfilerStop, in
// order to hear its next cudaProfilerStart. The stop itself is learnt from its activity record. It
// takes effect one flush later, once that flush has shown that no start came before we had the
// slot.
void Session::UpdateSubscription() {
  if (state_ != State::kOurs || !has_frameworks_) return;
  if (!IsProfilerStopped()) {
    subscriber_.Unsubscribe();
    hears_start_ = false;
  } else if (subscriber_.is_held()) {
    hears_start_ = true;
  } else if (!framework_profiler::HoldsSlot()) {
    subscriber_.Subscribe();
  }
}

const char* Session::WhyPaused() const {
  if (window_.IsPaused()) return "libprof.pause()";
  if (!window_.Holds(Clock::MonotonicNs())) return "LIBPROF_START or LIBPROF_STOP";
  if (paused_by_mpi) return "MPI_Pcontrol";
  return hears_start_ && IsProfilerStopped() ? "cudaProfilerStop" : nullptr;
}

void Session::FollowPauses() {
  const char* cause = WhyPaused();
  if (cause != nullptr) SetGap(Clock::MonotonicNs(), cause, GapCause::kPause);
  SetRecords(cause == nullptr);
  if (cause == nullptr && failed_ns_ == 0) SetGap(Clock::MonotonicNs(), "");
}

void Session::SetRecords(bool on) {
  if (on == records_.is_on()) return;
  subscriber_.WatchAllocations(on && !calls_.kernels_only());
  if (!on) return records_.TurnOff();
  if (std::exchange(has_traced_, true) && cupti_.version < kFirstCuptiWithGraphIds) {
    translator_.DistrustGraphIds();
  }
  records_.TurnOn(status_.flaws);
}

// Only a forced flush is sure to deliver, but it gives up on the work that is still running.
void Session::Flush(bool forced) {
  const uint64_t now_ns = Clock::MonotonicNs();
  // After MPI_Abort there is nothing to add, and the unfinished work would be forgotten.
  const bool keeps_list = status_.ended && status_.unfinished_count != 0;
  if (keeps_list || (!forced && !records_.is_on() && !queue_.OldestLoan())) return;
  const int result = cupti_.flush(forced ? abi::kFlushForced : 0);
  if (forced) {
    reader_.DrainForced();
  } else {
    reader_.Drain();
    reader_.ReadOverdue();
  }
  translator_.EndRound();
  size_t dropped = 0;
  if (cupti_.dropped_records(nullptr, 0, &dropped) == abi::kSuccess) status_.dropped += dropped;
  // With no slot, a failure here is the only sign that CUPTI has finalised itself.
  if (result != abi::kSuccess) {
    failed_ns_ = now_ns;
    SetGap(flushed_ns_, "CUPTI stopped giving records (" + cupti_.Explain(result) + ")");
    return;
  }
  if (queue_.LatestLoan() > failed_ns_) failed_ns_ = 0;
  flushed_ns_ = now_ns;
}

// Ends the open gap, unless it has that reason, and opens another, unless there is no reason.
void Session::SetGap(uint64_t ns, const std::string& reason, GapCause cause) {
  if (reason == status_.gap_reason) return;
  if (!status_.gap_reason.empty()) {
    const GapCause old = status_.gap_is_pause ? GapCause::kPause : GapCause::kForced;
    ns = std::max(ns, status_.gap_monotonic_ns);
    if (old == GapCause::kForced) status_.flaws.insert(status_.gap_reason);
    recorder_.Add(
        {{.kind = ActivityKind::kGap, .variant = static_cast<uint8_t>(old)}, status_.gap_reason},
        {status_.gap_monotonic_ns, ns - status_.gap_monotonic_ns});
  }
  status_.gap_monotonic_ns = reason.empty() ? 0 : ns;
  status_.gap_reason = reason;
  status_.gap_is_pause = cause == GapCause::kPause;
  if (status_.gap_is_pause) status_.pauses.insert(reason);
  recorder_.SetStatus(status_);
}

void Session::WriteStatus() {
  status_.dropped += queue_.TakeRefusedRecords();
  MonitorGpus(status_.devices);
  status_.pool_owner = PoolOwner();
  recorder_.SetStatus(status_);
  recorder_.Flush();
}

}  // namespace libprof::cuda
