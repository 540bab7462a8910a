#include "preload/sampling/sampler.h"

#include <sched.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <random>
#include <system_error>

#include "collector/clock.h"
#include "collector/guards.h"
#include "collector/host.h"
#include "collector/own_thread.h"
#include "collector/thread_id.h"
#include "preload/sampling/observer.h"
#include "preload/sampling/pace.h"
#include "proto/settings.h"

namespace libprof::sampling {
namespace {

// From Linux 6.12, a thread with a short slice may preempt another at once when it wakes.
void AskForShortSlice() {
  struct {
    uint32_t size, policy;
    uint64_t flags;
    int32_t nice;
    uint32_t priority;
    uint64_t runtime_ns, deadline_ns, period_ns;
  } attributes{};
  if (syscall(SYS_sched_getattr, 0, &attributes, sizeof attributes, 0) != 0 ||
      attributes.policy != SCHED_OTHER)
    return;
  attributes.runtime_ns = 300'000;
  syscall(SYS_sched_setattr, 0, &attributes, 0);
}

}  // namespace

Sampler::Sampler(TraceFile& file, std::mutex& fork_mutex, uint32_t hz)
    : file_(file),
      hz_(hz),
      uses_timer_(kSamplerSetting.Checked() == "timer"),
      first_thread_(CurrentThreadId()),
      stacks_(fork_mutex),
      writer_(file) {}

Sampler* Sampler::Start(TraceFile& file, std::mutex& fork_mutex) {
  const uint32_t hz = ParseHz(kSampleSetting.Checked()).value_or(0);
  if (hz == 0) return nullptr;
  auto* sampler = new Sampler(file, fork_mutex, hz);
  // Valgrind keeps descriptors of its own in the process's table, which the sampler's thread would
  // lose, and the stacks that run are valgrind's and not the program's.
  if (Environment("LD_PRELOAD").find("vgpreload_core") != std::string::npos) {
    sampler->GiveUp("the program ran under valgrind");
    return sampler;
  }
  if (IsAddressSpaceTight() && Environment(kSampleSetting.variable).empty()) {
    sampler->GiveUp(
        "sampling takes 72 MiB of address space, and `ulimit -v` is under 2 GiB; ask for it with "
        "--sample 100");
    return sampler;
  }
  if (!sampler->thread_.Start("libprof-sample", [sampler] { sampler->Run(); }))
    sampler->GiveUp("no thread could be started");
  return sampler;
}

void Sampler::Run() noexcept {
  try {
    if (const int error = LeaveDescriptorTable(); error != 0) {
      return GiveUp("the host allows neither close_range nor unshare: " +
                    std::generic_category().message(error));
    }
    AskForShortSlice();
    SampleUntilStopped();
  } catch (const std::exception&) {
    file_.CountUnrecordedActivity();
  }
}

void Sampler::SampleUntilStopped() {
  constexpr uint64_t kLateNs = 500'000;
  constexpr uint64_t kSpreadNs = 1'000'000;
  // The sampler uses this much CPU time before it slows down for its cost, since a short run needs
  // all of its samples.
  constexpr int64_t kAllowanceNs = 30'000'000;
  std::vector<Sample> samples;
  Observer observer(first_thread_, uses_timer_, stacks_, samples);
  std::mt19937_64 random(RandomId());
  const uint64_t start_ns = Clock::MonotonicNs();
  uint64_t due_ns = start_ns;
  uint64_t check_ns = start_ns;
  int64_t cost_ns = 0;
  int64_t own_cpu_ns = 0;
  // Sampling goes on during a script's pause, and those samples are thrown away. Starting afresh
  // would lose a period each time, and a script may pause in every step.
  bool is_paused = false;
  const auto pass_on = [&] {
    // A pause may have begun during the last look.
    const uint64_t pause_ns = is_paused ? 0 : file_.window().pause_ns();
    std::erase_if(samples, [&](const Sample& any) {
      return any.monotonic_ns >= pause_ns && any.state != ThreadState::kEnded;
    });
    Queue(samples);
  };
  while (!thread_.must_stop()) {
    const uint64_t now_ns = Clock::MonotonicNs();
    const int64_t period_ns = PeriodNs(hz_, static_cast<int64_t>(now_ns - start_ns),
                                       own_cpu_ns < kAllowanceNs ? 0 : cost_ns);
    // A sampler that was woken late may have got its core just as a thread yielded, which is not a
    // random moment. The probes then wait a random time.
    const uint64_t spread_ns = now_ns > due_ns + kLateNs ? random() % kSpreadNs : 0;
    if (file_.window().IsPaused() != is_paused) {
      observer.Flush();
      pass_on();
      is_paused = !is_paused;
    }
    bool has_moved = false;
    if (file_.window().Holds(now_ns)) {
      has_moved = observer.Observe({now_ns, period_ns, spread_ns});
    } else {
      observer.Reset();
    }
    pass_on();
    // The process exits on its last thread. That must not be this thread, which lacks the process's
    // descriptors.
    if (!has_moved && now_ns >= check_ns) {
      check_ns = now_ns + Heartbeat::kPeriodNs;
      if (HasProgramEnded()) break;
    }
    const int64_t cpu_ns = OwnCpuNs();
    cost_ns += (cpu_ns - std::exchange(own_cpu_ns, cpu_ns) - cost_ns) / 32;
    const auto period = static_cast<uint64_t>(period_ns);
    due_ns = std::max(now_ns + period / 2 + random() % period, Clock::MonotonicNs() + period / 4);
    thread_.SleepUntil(due_ns);
  }
  observer.Reset();
  pass_on();
}

void Sampler::Queue(std::vector<Sample>& samples) {
  // The watcher may be held up by a file server.
  constexpr size_t kMaxQueued = 16384;
  const std::lock_guard lock(queue_mutex_);
  if (queue_.size() < kMaxQueued) {
    std::ranges::move(samples, std::back_inserter(queue_));
  } else {
    file_.CountUnrecordedActivity(samples.size());
  }
  samples.clear();
}

void Sampler::GiveUp(const std::string& reason) {
  std::vector<Sample> samples{{.monotonic_ns = Clock::MonotonicNs(), .name = reason}};
  Queue(samples);
}

void Sampler::Write() noexcept {
  const std::unique_lock lock = LockUnlessStuck(writer_mutex_);
  if (!lock) return;
  std::vector<Sample> samples;
  {
    const std::lock_guard queue_lock(queue_mutex_);
    samples.swap(queue_);
  }
  for (const Sample& sample : samples) {
    try {
      writer_.Add(sample);
    } catch (const std::exception&) {
      file_.CountUnrecordedActivity();
    }
  }
}

void Sampler::Finish() noexcept {
  const IoGuard io_guard;
  if (thread_.Stop()) Write();
}

}  // namespace libprof::sampling
