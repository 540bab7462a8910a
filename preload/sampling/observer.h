#pragma once

#include <map>

#include "preload/sampling/probe.h"
#include "preload/sampling/stacks.h"
#include "preload/sampling/task_files.h"
#include "preload/sampling/time_balance.h"

namespace libprof::sampling {

// Samples the program's threads, a few at each tick. The stack of a blocked thread is unwound in
// place. For a running thread, Python's frames are read at once, and a Probe is asked to copy the
// native stack. The sample is held back until a later tick collects that copy.
//
// Threads: the sampler's alone.
class Observer {
 public:
  struct Tick {
    uint64_t now_ns;
    int64_t period_ns;
    uint64_t spread_ns;  // For the probes.
  };

  // `first` is looked at in every tick. Samples are added to `out`.
  Observer(pid_t first, bool uses_timer, Stacks& stacks, std::vector<Sample>& out);

  // Takes one tick's samples. Returns false if no thread was seen to have run.
  bool Observe(const Tick& tick);
  // Emits the samples that are held back, and forgets all threads. The next tick starts afresh.
  void Reset();
  // Emits the samples that are held back.
  void Flush();

 private:
  struct Thread {
    explicit Thread(pid_t own_id) : id(own_id), task(own_id) {}

    const pid_t id;
    Task task;
    bool is_pythons = false;
    uint64_t seen_ns = 0;  // The next two are the kernel's counts as of then.
    int64_t cpu_ns = 0;
    int64_t queued_ns = 0;
    TimeBalance runnable;
    TimeBalance queued;  // The part of `runnable` in which it had no CPU.
    TimeBalance blocked;
    std::string cpus;
    uint64_t cpus_ns = 0;  // When those are read again.

    // Set while the thread is blocked. It gathers the time of all ticks until the thread runs
    // again, and is emitted now and then.
    std::optional<Sample> asleep;
    // A sample of the running thread that waits for the probe's copy of the stack.
    std::optional<Sample> running;
    int64_t running_cpu_ns = 0;  // What the kernel has counted in that sample's time.
    int64_t asked_cpu_ns = 0;
    uint32_t asked_unloads = 0;
    std::unique_ptr<Probe> probe;
    uint64_t probed_ns = 0;
  };

  using CpuTimes = std::map<pid_t, int64_t>;

  void FindThreads(uint64_t now_ns);
  void FindPythonsThreads(PythonStacks& python);
  CpuTimes CountUnseen(const std::vector<pid_t>& all);
  void EmitUnseen(uint64_t now_ns);
  bool Visit(Thread& thread, const Tick& tick);
  void SampleAsleep(Thread& thread, const Sleep& sleep, Sample sample);
  void SampleRunning(Thread& thread, Sample sample, int64_t ran_ns, const Tick& tick);
  bool SampleIo(Thread& thread, Sample& sample);
  Thread& NextToLoseProbe() const;
  bool AreProbesBusy(uint64_t now_ns) const;
  bool AssignProbe(Thread& thread);
  void Collect(Thread& thread);
  void EmitRunning(Thread& thread, const Probe::Capture* capture);
  void EmitAsleep(Thread& thread);
  void Forget(Thread& thread);
  void Flush(Thread& thread);
  void Release(Thread& thread);

  const pid_t first_;
  const bool uses_timer_;
  Stacks& stacks_;
  std::vector<Sample>& out_;
  TaskFile folder_{"/proc/self/task"};
  std::map<pid_t, Thread> threads_;
  std::vector<Thread*> probed_;  // Those that have a probe.
  pid_t last_visited_ = 0;
  uint64_t tick_ns_ = 0;  // The time of the last tick.
  uint64_t links_ = 0;    // Of that folder, at the last search.
  uint64_t search_ns_ = 0;
  uint64_t sweep_ns_ = 0;
  std::string probe_error_;  // Why no probe could be had, and when it is tried again.
  uint64_t retry_ns_ = 0;
  CpuTimes counted_cpu_ns_;  // Of every thread, ours too, at the last search.
  uint64_t counted_ns_ = 0;
  int64_t process_cpu_ns_ = 0;
  int64_t unseen_ns_ = 0;
};

}  // namespace libprof::sampling
