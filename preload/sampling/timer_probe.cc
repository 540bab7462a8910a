#include <sys/syscall.h>
#include <ucontext.h>
#include <unistd.h>

#include <algorithm>
#include <atomic>
#include <csignal>
#include <system_error>

#include "collector/clock.h"
#include "collector/guards.h"
#include "collector/own_memory.h"
#include "collector/thread_id.h"
#include "preload/sampling/probe.h"
#include "preload/sampling/task_files.h"

namespace libprof::sampling {
namespace {

// It is ignored by default, so one that is on its way cannot end a program that resets its
// handlers.
constexpr int kProbeSignal = SIGURG;

// What a handler fills. A signal may come after its probe has gone, so these are never freed.
struct Mailbox {
  static constexpr pid_t kFilling = -1;
  static constexpr pid_t kFull = -2;

  std::atomic<pid_t> state;  // One of those, 0, or the thread that is asked.
  bool is_used;
  uint64_t monotonic_ns;
  size_t bytes;
  mcontext_t context;
  std::array<char, Probe::kStackBytes> stack;
};
std::array<Mailbox, Probe::kMaxProbes + 1> mailboxes;

Registers RegistersOf(const mcontext_t& context) {
  Registers registers;
#if defined(__aarch64__)
  for (size_t at = 0; at < kStackPointer; ++at) registers.Set(at, context.regs[at]);
  registers.Set(kStackPointer, context.sp);
  registers.Set(kProgramCounter, context.pc);
#else
  constexpr std::array kByDwarfNumber{REG_RAX, REG_RDX, REG_RCX, REG_RBX, REG_RSI, REG_RDI,
                                      REG_RBP, REG_RSP, REG_R8,  REG_R9,  REG_R10, REG_R11,
                                      REG_R12, REG_R13, REG_R14, REG_R15, REG_RIP};
  for (size_t at = 0; at < kByDwarfNumber.size(); ++at)
    registers.Set(at, static_cast<uint64_t>(context.gregs[kByDwarfNumber[at]]));
#endif
  return registers;
}

void OnProbeSignal(int /*number*/, siginfo_t* info, void* context) {
  const ErrnoGuard errno_guard;
  const auto index = static_cast<size_t>(info->si_value.sival_int);
  if (info->si_code != SI_TIMER || index >= mailboxes.size()) return;
  Mailbox& mailbox = mailboxes[index];
  pid_t self = CurrentThreadId();
  if (!mailbox.state.compare_exchange_strong(self, Mailbox::kFilling)) return;
  mailbox.monotonic_ns = Clock::MonotonicNs();
  mailbox.context = static_cast<const ucontext_t*>(context)->uc_mcontext;
  mailbox.bytes = ReadOwnMemory(RegistersOf(mailbox.context)[kStackPointer], mailbox.stack.data(),
                                mailbox.stack.size());
  mailbox.state = Mailbox::kFull;
}

// False if the program has a handler of its own, or ignores the signal.
bool TakeSignal() {
  struct sigaction action {};
  sigaction(kProbeSignal, nullptr, &action);
  if (action.sa_sigaction == OnProbeSignal) return true;
  if (action.sa_handler != SIG_DFL) return false;
  action.sa_sigaction = OnProbeSignal;
  action.sa_flags = SA_SIGINFO | SA_RESTART | SA_ONSTACK;
  sigfillset(&action.sa_mask);
  return sigaction(kProbeSignal, &action, nullptr) == 0;
}

// A timer on the thread's CPU clock fires only while it runs, and so wakes it from no sleep.
class TimerProbe final : public Probe {
 public:
  explicit TimerProbe(pid_t thread)
      : thread_(thread), mailbox_(std::ranges::find_if(mailboxes, [](const Mailbox& any) {
          return !any.is_used && any.state != Mailbox::kFilling;
        })) {
    if (mailbox_ == mailboxes.end()) throw std::system_error(ENOMEM, std::generic_category());
    if (!TakeSignal()) throw std::system_error(EBUSY, std::generic_category(), "SIGURG");
    sigevent event{};
    event.sigev_notify = SIGEV_THREAD_ID;
    event.sigev_signo = kProbeSignal;
    event.sigev_value.sival_int = static_cast<int>(mailbox_ - mailboxes.begin());
    event._sigev_un._tid = thread;
    if (syscall(SYS_timer_create, CpuClockOf(thread), &event, &timer_) != 0)
      throw std::system_error(errno, std::generic_category(), "timer_create");
    mailbox_->is_used = true;
    mailbox_->state = 0;
  }
  TimerProbe(const TimerProbe&) = delete;
  TimerProbe& operator=(const TimerProbe&) = delete;

  ~TimerProbe() override {
    syscall(SYS_timer_delete, timer_);
    pid_t asked = thread_;
    mailbox_->state.compare_exchange_strong(asked, 0);
    mailbox_->is_used = false;
  }

  void Ask(uint64_t spread_ns) override {
    // A time that has passed by when it is set would be signalled at once, even to a sleeper.
    constexpr uint64_t kLeastNs = 100'000;
    if (!TakeSignal()) return;
    pid_t idle = 0;
    mailbox_->state.compare_exchange_strong(idle, thread_);
    const itimerspec once{.it_value = {.tv_nsec = static_cast<long>(kLeastNs + spread_ns)}};
    syscall(SYS_timer_settime, timer_, 0, &once, nullptr);
  }

  bool Take(Capture& capture) override {
    if (mailbox_->state != Mailbox::kFull) return false;
    capture = {{RegistersOf(mailbox_->context),
                {mailbox_->stack.data(), std::max<size_t>(mailbox_->bytes, 1)}},
               mailbox_->monotonic_ns};
    mailbox_->state = 0;
    return true;
  }

  // The kernel looks at such timers only on its ticks.
  uint64_t patience_ns() const override { return 30'000'000; }

 private:
  const pid_t thread_;
  Mailbox* const mailbox_;
  int timer_ = 0;
};

}  // namespace

std::unique_ptr<Probe> OpenTimerProbe(pid_t thread) { return std::make_unique<TimerProbe>(thread); }

}  // namespace libprof::sampling
