#include "preload/sampling/observer.h"

#include <system_error>
#include <tuple>
#include <utility>

#include "collector/clock.h"
#include "collector/own_thread.h"
#include "collector/site_table.h"
#include "preload/sampling/io_marks.h"

namespace libprof::sampling {
namespace {

// Beside the first thread, one tick looks at no more than kMaxVisits threads, and stops once
// kMaxFullVisits of them have turned out to have run.
constexpr size_t kMaxVisits = 16;
constexpr size_t kMaxFullVisits = 3;
constexpr int64_t kTicksBetweenSearches = 10;

}  // namespace

Observer::Observer(pid_t first, bool uses_timer, Stacks& stacks, std::vector<Sample>& out)
    : first_(first), uses_timer_(uses_timer), stacks_(stacks), out_(out) {}

bool Observer::Observe(const Tick& tick) {
  tick_ns_ = tick.now_ns;
  for (Thread* thread : probed_) Collect(*thread);
  if (const uint64_t links = folder_.CountLinks();
      std::exchange(links_, links) != links || tick.now_ns >= search_ns_) {
    search_ns_ = tick.now_ns + static_cast<uint64_t>(kTicksBetweenSearches * tick.period_ns);
    FindThreads(tick.now_ns);
  }
  const auto first = threads_.find(first_);
  const bool first_has_moved = first != threads_.end() && Visit(first->second, tick);
  size_t full_visits = 0;
  for (size_t left = std::min(threads_.size(), kMaxVisits);
       left != 0 && full_visits < kMaxFullVisits; --left) {
    auto next = threads_.upper_bound(last_visited_);
    if (next == threads_.end()) next = threads_.begin();
    if (!next->second.probe && AreProbesBusy(tick.now_ns)) break;
    last_visited_ = next->first;
    if (last_visited_ != first_ && Visit(next->second, tick)) ++full_visits;
  }
  return first_has_moved || full_visits != 0;
}

void Observer::Flush() {
  for (auto& [id, thread] : threads_) Flush(thread);
}

void Observer::Reset() {
  if (!counted_cpu_ns_.empty()) {
    // No later listing of the threads will count this time. The present moment may be outside the
    // window, so the sample gets the time of the last tick.
    CountUnseen(folder_.ListNumbers());
    EmitUnseen(tick_ns_);
  }
  for (auto& [id, thread] : threads_) Forget(thread);
  threads_.clear();
  counted_cpu_ns_.clear();
  search_ns_ = 0;
}

void Observer::FindThreads(uint64_t now_ns) {
  const std::vector<pid_t> all = folder_.ListNumbers();
  CpuTimes counted = CountUnseen(all);
  for (auto entry = threads_.begin(); entry != threads_.end();) {
    const bool stays = std::ranges::binary_search(all, entry->first) && !IsOwnThread(entry->first);
    if (!stays) {
      Forget(entry->second);
      out_.push_back({static_cast<uint32_t>(entry->first), ThreadState::kEnded, now_ns});
    }
    entry = stays ? std::next(entry) : threads_.erase(entry);
  }

  for (const auto& [id, cpu_ns] : counted) {
    if (IsOwnThread(id)) continue;
    if (const auto [entry, added] = threads_.try_emplace(id, id); added) {
      entry->second.seen_ns = now_ns;
      entry->second.cpu_ns = cpu_ns;
      entry->second.queued_ns = entry->second.task.QueuedNs();
    }
  }
  counted_cpu_ns_ = std::move(counted);
  counted_ns_ = now_ns;
  EmitUnseen(now_ns);
  if (PythonStacks* python = stacks_.python()) FindPythonsThreads(*python);
  if (now_ns >= sweep_ns_) {
    sweep_ns_ = now_ns + kNsPerSecond;
    SweepIoMarks();
  }
}

// A new thread may have gone to sleep before Python's list had it, and is then looked at again.
void Observer::FindPythonsThreads(PythonStacks& python) {
  python.FindThreads();
  for (auto& [id, thread] : threads_) {
    if (std::exchange(thread.is_pythons, python.Knows(id)) || !thread.is_pythons) continue;
    EmitAsleep(thread);
    thread.asleep.reset();
  }
}

// Adds to `unseen_ns_` the CPU time since the last listing that no thread's samples stand for. That
// is the process's time, less the time of the threads that were listed then. Returns the CPU times
// of `all`.
Observer::CpuTimes Observer::CountUnseen(const std::vector<pid_t>& all) {
  const int64_t process_ns = ReadClockNs(CLOCK_PROCESS_CPUTIME_ID).value_or(0);
  if (!counted_cpu_ns_.empty()) unseen_ns_ += process_ns - process_cpu_ns_;
  process_cpu_ns_ = process_ns;
  CpuTimes counted;
  for (const pid_t id : all) {
    if (const std::optional<int64_t> cpu_ns = ThreadCpuNs(id)) counted[id] = *cpu_ns;
  }
  for (const auto& [id, before_ns] : counted_cpu_ns_) {
    if (const auto alive = counted.find(id); alive != counted.end()) {
      unseen_ns_ -= alive->second - before_ns;
    } else if (const auto ended = threads_.find(id); ended != threads_.end()) {
      // A thread that has ended since has samples up to its last visit.
      unseen_ns_ -= std::max<int64_t>(ended->second.cpu_ns - before_ns, 0);
    }
  }
  return counted;
}

void Observer::EmitUnseen(uint64_t now_ns) {
  // The clocks of threads that run on other cores lag by up to a tick of the kernel's.
  const int64_t least_ns = 10'000'000 * (1 + std::ssize(threads_) / 2);
  if (unseen_ns_ < least_ns) return;
  out_.push_back({0, ThreadState::kRunning, now_ns, std::exchange(unseen_ns_, 0)});
}

// Returns false if the thread has not run since its last visit, which is cheap to see.
bool Observer::Visit(Thread& thread, const Tick& tick) {
  const uint64_t now_ns = Clock::MonotonicNs();
  const auto elapsed_ns = static_cast<int64_t>(now_ns - thread.seen_ns);
  if (elapsed_ns < tick.period_ns / 4) return false;
  const std::optional<int64_t> cpu_ns = ThreadCpuNs(thread.id);
  if (!cpu_ns || IsOwnThread(thread.id)) return false;
  thread.seen_ns = now_ns;
  const int64_t ran_ns = *cpu_ns - std::exchange(thread.cpu_ns, *cpu_ns);
  if (ran_ns == 0 && thread.asleep) {
    thread.asleep->monotonic_ns = now_ns;
    thread.asleep->weight_ns += elapsed_ns;
    if (thread.asleep->weight_ns >= std::max<int64_t>(kNsPerSecond / 2, 10 * tick.period_ns))
      EmitAsleep(thread);
    return false;
  }
  EmitAsleep(thread);
  thread.asleep.reset();

  const std::optional<Sleep> sleep = thread.task.ReadSleep();
  const int64_t queued_ns = std::max(thread.task.QueuedNs(), thread.queued_ns);
  const int64_t waited_ns = queued_ns - std::exchange(thread.queued_ns, queued_ns);
  thread.runnable.Count(ran_ns + waited_ns);
  thread.queued.Count(waited_ns);
  thread.blocked.Count(elapsed_ns - ran_ns - waited_ns);
  if (now_ns >= thread.cpus_ns) {
    thread.cpus = thread.task.AllowedCpus();
    thread.cpus_ns = now_ns + kNsPerSecond / 2;
  }
  const int64_t limit_ns = 8 * std::max(tick.period_ns, elapsed_ns);
  (sleep ? thread.runnable : thread.blocked).Limit(limit_ns);
  thread.queued.Limit(limit_ns);
  Sample sample{static_cast<uint32_t>(thread.id),
                sleep ? ThreadState::kBlocked : ThreadState::kRunning, now_ns,
                (sleep ? thread.blocked : thread.runnable).Pay(elapsed_ns, 3 * tick.period_ns)};
  sample.cpus = thread.cpus;
  if (sleep) {
    SampleAsleep(thread, *sleep, std::move(sample));
  } else {
    SampleRunning(thread, std::move(sample), ran_ns, tick);
  }
  return true;
}

void Observer::SampleAsleep(Thread& thread, const Sleep& sleep, Sample sample) {
  const std::optional<int64_t> cpu_ns = ThreadCpuNs(thread.id);
  if (PythonStacks* python = stacks_.python()) sample.stack = python->Read(thread.id);
  if (!SampleIo(thread, sample)) {
    sample.name = thread.task.FileOf(sleep);
    if (!sample.name.empty()) sample.state = ThreadState::kIo;
    StackView view;
    view.registers.Set(kStackPointer, sleep.stack_pointer);
    // Inside the instruction that made the call.
    view.registers.Set(kProgramCounter, sleep.program_counter - (sleep.call >= 0 ? 1 : 0));
    if (sleep.program_counter != 0) {
      SampledStack stack = stacks_.Unwind(view, sample.stack);
      if (ThreadCpuNs(thread.id) == cpu_ns) sample.stack = std::move(stack);
    }
  }
  out_.push_back(sample);
  sample.weight_ns = 0;
  thread.asleep = std::move(sample);
}

// If the thread is in a wrapped read or write of a file, completes the sample and returns true. On
// entry the sample has only Python's stack.
bool Observer::SampleIo(Thread& thread, Sample& sample) {
  const std::optional<IoCall> call = FindIoCall(thread.id);
  if (call) sample.name = thread.task.FileOf(call->descriptor);
  if (!call || sample.name.empty()) return false;
  sample.state = ThreadState::kIo;
  const bool has_script = !sample.stack.empty();
  SampledStack stack = stacks_.Unwind({call->caller}, sample.stack);
  // The stack was unwound while the thread went on. If the I/O call has ended meanwhile, only its
  // direct caller can be trusted, unless the thread is in another call from the same place.
  const std::optional<IoCall> later = FindIoCall(thread.id);
  const bool stayed = later && later->caller[kStackPointer] == call->caller[kStackPointer] &&
                      later->caller[kProgramCounter] == call->caller[kProgramCounter];
  if (!stayed) stack.resize(1);
  if (stayed || !has_script) sample.stack = std::move(stack);
  return true;
}

void Observer::SampleRunning(Thread& thread, Sample sample, int64_t ran_ns, const Tick& tick) {
  if (thread.running) {
    // The thread has hardly run since the probe was asked, so the waiting sample still describes
    // it.
    if (thread.cpu_ns - thread.asked_cpu_ns < static_cast<int64_t>(thread.probe->patience_ns())) {
      thread.running->weight_ns += sample.weight_ns;
      thread.running_cpu_ns += ran_ns;
      return;
    }
    if (!uses_timer_ && thread.running->state == ThreadState::kRunning)
      thread.running->state = ThreadState::kInKernel;
    EmitRunning(thread, nullptr);
  }
  const bool is_in_io = FindIoCall(thread.id).has_value();
  const bool has_probe = AssignProbe(thread);
  PythonStacks* python = stacks_.python();
  if (python != nullptr) {
    sample.stack = python->Read(thread.id);
    if (python->IsCollectingGarbage(thread.id)) sample.state = ThreadState::kGc;
  }
  const bool is_whole = is_in_io && SampleIo(thread, sample);
  if (!is_whole && !has_probe && sample.stack.empty()) sample.name = probe_error_;
  const bool has_script = !sample.stack.empty();
  thread.running = std::move(sample);
  thread.running_cpu_ns = ran_ns;
  if (is_whole || !has_probe) return EmitRunning(thread, nullptr);
  thread.asked_cpu_ns = thread.cpu_ns;
  thread.asked_unloads = SiteTable::CountUnloads();
  thread.probe->Ask(has_script ? 0 : tick.spread_ns);
}

// Chooses the thread that has gone longest without using its probe. It prefers a thread that does
// not wait for a capture, and spares the first thread.
Observer::Thread& Observer::NextToLoseProbe() const {
  return **std::ranges::min_element(probed_, {}, [&](const Thread* any) {
    return std::tuple(any->id == first_, any->running.has_value(), any->probed_ns);
  });
}

// Whether no probe can be taken from its thread yet. Where threads queue for the cores, a probe
// that was passed on before its thread has run would never fire.
bool Observer::AreProbesBusy(uint64_t now_ns) const {
  if (probed_.size() != Probe::kMaxProbes) return false;
  Thread& next = NextToLoseProbe();
  return next.running && now_ns < next.running->monotonic_ns + kNsPerSecond &&
         ThreadCpuNs(next.id) == next.asked_cpu_ns && !next.task.ReadSleep();
}

// Gives the thread a probe, which may be taken from another thread. Returns false if there is none.
bool Observer::AssignProbe(Thread& thread) {
  thread.probed_ns = thread.seen_ns;
  if (thread.probe) return true;
  if (thread.seen_ns < retry_ns_) return false;
  if (probed_.size() == Probe::kMaxProbes || (!probe_error_.empty() && probed_.size() > 1))
    Release(NextToLoseProbe());
  probed_.reserve(Probe::kMaxProbes);
  try {
    thread.probe = uses_timer_ ? OpenTimerProbe(thread.id) : OpenPerfProbe(thread.id);
    probed_.push_back(&thread);
    return true;
  } catch (const std::system_error& error) {
    if (error.code() == std::errc::no_such_process || error.code() == std::errc::invalid_argument) {
      if (!ThreadCpuNs(thread.id)) return false;
    }
    probe_error_ = error.what();
    // With several probes open, the failure only shows that the limit is lower than kMaxProbes, and
    // those probes are passed around. Otherwise the next try is in ten seconds.
    if (probed_.size() <= 1) retry_ns_ = thread.seen_ns + 10 * kNsPerSecond;
    return false;
  }
}

void Observer::Collect(Thread& thread) {
  if (Probe::Capture capture; thread.probe->Take(capture) && thread.running)
    EmitRunning(thread, &capture);
}

// Emits the thread's waiting sample, with the probe's capture if there is one. A running thread
// cannot be told from one that is queued for a CPU, but the kernel counts the queued time. That
// time is split off, as kPreempted, from the samples that may have found the thread in the queue.
void Observer::EmitRunning(Thread& thread, const Probe::Capture* capture) {
  if (!thread.running) return;
  Sample sample = std::move(*thread.running);
  thread.running.reset();
  const uint64_t asked_ns = sample.monotonic_ns;
  if (capture != nullptr) {
    const bool is_usable = capture->stack.registers.Has(kProgramCounter) &&
                           thread.asked_unloads == SiteTable::CountUnloads() &&
                           (sample.stack.empty() || capture->is_prompt);
    if (capture->was_in_kernel && sample.state == ThreadState::kRunning) {
      sample.state = ThreadState::kInKernel;
    } else if (is_usable && sample.stack.empty()) {
      sample.monotonic_ns = capture->monotonic_ns;
    }
    if (is_usable) sample.stack = stacks_.Unwind(capture->stack, sample.stack);
  }
  // A thread that is visited rarely has long samples, and one capture says too little about those.
  const bool is_long = sample.weight_ns > 50'000'000;
  // A sampler on the thread's own core may hand the core to the thread after every tick, and then
  // never sees the thread queued.
  const bool is_overdue = thread.queued.owed_ns() > 4 * sample.weight_ns;
  if (capture == nullptr || !capture->ran_at_once || is_long || is_overdue) {
    if (capture != nullptr) {
      const int64_t queued_ns = std::max(thread.task.QueuedNs(), thread.queued_ns);
      const int64_t waited_ns = queued_ns - std::exchange(thread.queued_ns, queued_ns);
      thread.runnable.Count(waited_ns);
      thread.queued.Count(waited_ns);
      thread.blocked.Count(-waited_ns);
    }
    const int64_t queued_ns = thread.queued.Take(
        std::max<int64_t>(sample.weight_ns - (is_long ? thread.running_cpu_ns : 0), 0));
    if (queued_ns < sample.weight_ns / 4) {
      thread.queued.Count(queued_ns);
    } else if (queued_ns != 0) {
      sample.weight_ns -= queued_ns;
      out_.push_back({sample.thread, ThreadState::kPreempted, asked_ns, queued_ns, sample.stack, "",
                      sample.cpus});
    }
  }
  if (sample.weight_ns != 0) out_.push_back(std::move(sample));
}

void Observer::EmitAsleep(Thread& thread) {
  if (!thread.asleep || thread.asleep->weight_ns == 0) return;
  out_.push_back(*thread.asleep);
  thread.asleep->weight_ns = 0;
}

// A thread that is visited rarely may have run for long since its last visit. That CPU time becomes
// a sample with no stack.
void Observer::Forget(Thread& thread) {
  constexpr int64_t kLeastNs = 1'000'000;
  Release(thread);
  const auto counted = counted_cpu_ns_.find(thread.id);
  if (thread.id == first_ || counted == counted_cpu_ns_.end() || IsOwnThread(thread.id)) return;
  if (const int64_t ns = counted->second - thread.cpu_ns; ns >= kLeastNs)
    out_.push_back({static_cast<uint32_t>(thread.id), ThreadState::kRunning, counted_ns_, ns});
}

void Observer::Flush(Thread& thread) {
  if (thread.probe) Collect(thread);
  EmitRunning(thread, nullptr);
  EmitAsleep(thread);
}

// Takes the thread's probe away, and emits the samples that are held back for it.
void Observer::Release(Thread& thread) {
  Flush(thread);
  thread.probe.reset();
  std::erase(probed_, &thread);
}

}  // namespace libprof::sampling
