#include "collector/children_reader.h"

#include <sys/resource.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#include <utility>

#include "collector/clock.h"
#include "collector/descendants.h"
#include "collector/guards.h"
#include "collector/own_thread.h"
#include "collector/process_usage.h"
#include "collector/task_file.h"

namespace libprof {
namespace {

// WNOWAIT leaves every child's exit status for the program to collect.
bool HasChildren() {
  const ErrnoGuard errno_guard;
  siginfo_t ignored{};
  return syscall(SYS_waitid, P_ALL, 0, &ignored, WEXITED | WNOHANG | WNOWAIT | __WALL, nullptr) ==
             0 ||
         errno != ECHILD;
}

uint64_t ReapedNs() {
  rusage usage{};
  getrusage(RUSAGE_CHILDREN, &usage);
  return CpuNs(usage);
}

// Limits one kind of work to a 250th of a core, and to a 50th in the first seconds. Forked children
// copy many pages as they start. If that were seen late, it would look like growth after the
// warm-up.
class CpuBudget {
 public:
  template <typename Work>
  void Spend(Work work) {
    const uint64_t now_ns = Clock::MonotonicNs();
    if (paid_ns_ > now_ns) return;
    const uint64_t parts =
        std::clamp<uint64_t>((now_ns - start_ns_) / (kNsPerSecond / 20), 50, 250);
    const int64_t before_ns = OwnCpuNs();
    work();
    paid_ns_ = now_ns + parts * static_cast<uint64_t>(OwnCpuNs() - before_ns);
  }

 private:
  const uint64_t start_ns_ = Clock::MonotonicNs();
  uint64_t paid_ns_ = 0;  // By when the work so far is within its share.
};

}  // namespace

void ChildrenReader::AddTo(UsageReading& reading) noexcept {
  if (!has_started_ && !HasChildren()) {
    reading.children = reading.children_bytes = 0;
    reading.children_cpu_ns = ReapedNs();
    return;
  }
  if (!std::exchange(has_started_, true) && !thread_.must_stop() && !IsAddressSpaceTight())
    thread_.Start("libprof-kin", [this] { Run(); });
  const std::lock_guard lock(mutex_);
  reading.children = latest_.children;
  reading.children_bytes = latest_.children_bytes;
  reading.children_cpu_ns = latest_.children_cpu_ns;
}

void ChildrenReader::Run() noexcept {
  try {
    if (LeaveDescriptorTable() == 0) ReadUntilStopped();
  } catch (const std::exception&) {
    const std::lock_guard lock(mutex_);
    latest_ = {};
  }
}

void ChildrenReader::ReadUntilStopped() {
  // The sleeps are short, so that this thread does not keep a process alive whose own have ended.
  const uint64_t sleep_ns = std::min(interval_ns_, kNsPerSecond / 10);
  Descendants descendants;
  CpuBudget reads;
  CpuBudget walks;
  const auto read = [&] {
    const std::optional<Descendants::Sum> sum = descendants.Read(ReapedNs());
    const std::lock_guard lock(mutex_);
    latest_ = sum ? UsageReading{.children = sum->count,
                                 .children_bytes = sum->bytes,
                                 .children_cpu_ns = sum->cpu_ns}
                  : UsageReading();
  };
  read();  // Outside the budget, since it alone looks at every process of the host.
  for (uint64_t due_ns = Clock::MonotonicNs() + interval_ns_;
       !thread_.must_stop() && !HasProgramEnded();) {
    if (const uint64_t now_ns = Clock::MonotonicNs(); now_ns >= due_ns) {
      due_ns = now_ns + interval_ns_;
      reads.Spend(read);
      walks.Spend([&] { descendants.Walk([this] { return thread_.must_stop(); }); });
    }
    thread_.SleepFor(sleep_ns);
  }
  read();  // For the process's last reading.
}

}  // namespace libprof
