#include <linux/perf_event.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <sys/utsname.h>
#include <unistd.h>

#include <algorithm>
#include <cstring>
#include <optional>
#include <system_error>

#include "collector/clock.h"
#include "collector/kernel_file.h"
#include "preload/sampling/probe.h"
#include "preload/sampling/task_files.h"
#include "proto/usage.h"

namespace libprof::sampling {
namespace {

// The event fires no sooner than this after Ask. Before then, the thread may still be in the kernel
// because of the sampler's own interrupt. On a busy virtual machine that has been seen to last over
// 100 us.
constexpr uint64_t kShortestDelayNs = 250'000;
constexpr uint64_t kLongestDelayNs = 1'000'000;
constexpr size_t kRegisterCount = kProgramCounter + 1;

// The general registers and the program counter, and DWARF's number for each of them in turn.
#if defined(__aarch64__)
constexpr uint64_t kRegisterMask = (uint64_t{1} << kRegisterCount) - 1;
size_t DwarfNumber(size_t at) { return at; }
#else
constexpr uint64_t kRegisterMask = 0xff01ff;
size_t DwarfNumber(size_t at) {
  constexpr std::array<uint8_t, kRegisterCount> kNumbers{0, 3, 2,  1,  4,  5,  6,  7, 16,
                                                         8, 9, 10, 11, 12, 13, 14, 15};
  return kNumbers[at];
}
#endif

// After the header. The stack's bytes follow, and then how many of them are real.
struct PerfSample {
  uint64_t time;
  uint64_t count;  // The thread's CPU time while the event was on.
  uint64_t abi;
  std::array<uint64_t, kRegisterCount> registers;
  uint64_t stack_bytes;
};

// These kernels hang the whole host when a clock event switches itself off.
bool CanStopItself() {
  utsname system{};
  uname(&system);
  const std::string_view release = system.release;
  return !release.starts_with("6.16.") && !release.starts_with("6.17.");
}

// Past the user's allowance for perf events, a ring counts against `ulimit -l`, as RDMA's memory
// does. Nothing counts where that has no limit.
uint64_t PinnedKib() {
  if (rlimit limit{}; getrlimit(RLIMIT_MEMLOCK, &limit) == 0 && limit.rlim_cur == RLIM_INFINITY)
    return 0;
  std::array<char, 4096> buffer{};
  return NumberAfter("VmPin:", TaskFile("/proc/thread-self/status").Read(buffer));
}

// A perf event on the thread's CPU clock, which takes one sample after each Ask.
//
// Most hosts let the event fire only in user mode. A thread that is in the kernel is then sampled
// late, and in another place. On those hosts a second event samples the thread's next page fault,
// whose stack tells where that kernel time belongs.
class PerfProbe final : public Probe {
 public:
  explicit PerfProbe(pid_t thread) {
    clock_ = Open(thread, PERF_COUNT_SW_TASK_CLOCK, period_ns_, kStackBytes);
    if (clock_ < 0 && (errno == EACCES || errno == EPERM)) {
      sees_kernel_ = false;
      clock_ = Open(thread, PERF_COUNT_SW_TASK_CLOCK, period_ns_, kStackBytes);
    }
    if (clock_ < 0) throw std::system_error(errno, std::generic_category(), "perf_event_open");
    const uint64_t pinned_kib = PinnedKib();
    // Not the C library's, which MPI's memory hooks replace.
    const long memory = syscall(SYS_mmap, nullptr, page_bytes_ + ring_bytes_,
                                PROT_READ | PROT_WRITE, MAP_SHARED, clock_, 0L);
    if (memory != -1) page_ = reinterpret_cast<perf_event_mmap_page*>(memory);
    if (page_ == nullptr || PinnedKib() > pinned_kib) {
      Close();
      throw std::system_error(ENOMEM, std::generic_category(), "the allowance for perf events");
    }
    if (!sees_kernel_) faults_ = Open(thread, PERF_COUNT_SW_PAGE_FAULTS, 1, kFaultStackBytes);
    if (faults_ >= 0) syscall(SYS_ioctl, faults_, PERF_EVENT_IOC_SET_OUTPUT, clock_);
  }
  PerfProbe(const PerfProbe&) = delete;
  PerfProbe& operator=(const PerfProbe&) = delete;
  ~PerfProbe() override { Close(); }

  // While the thread is in the kernel, the event may interrupt it at each period and take no
  // sample. So the period grows for a thread that is found there.
  void Ask(uint64_t spread_ns) override {
    if (is_on_ || !stops_itself_) delay_ns_ = kLongestDelayNs;
    if (const uint64_t period_ns = std::max(delay_ns_, spread_ns); period_ns != period_ns_) {
      period_ns_ = period_ns;
      syscall(SYS_ioctl, clock_, PERF_EVENT_IOC_PERIOD, &period_ns_);
    }
    syscall(SYS_read, clock_, &asked_count_, sizeof asked_count_);
    if (!std::exchange(is_on_, true))
      syscall(SYS_ioctl, clock_, stops_itself_ ? PERF_EVENT_IOC_REFRESH : PERF_EVENT_IOC_ENABLE, 1);
    asked_ns_ = Clock::MonotonicNs();
    if (faults_ >= 0 && !std::exchange(awaits_fault_, true))
      syscall(SYS_ioctl, faults_, PERF_EVENT_IOC_REFRESH, 1);
  }

  bool Take(Capture& capture) override {
    const uint64_t head = __atomic_load_n(&page_->data_head, __ATOMIC_ACQUIRE);
    std::optional<Record> tick;
    std::optional<Record> fault;
    for (Record record{page_->data_tail}; record.at < head; record.at += record.header.size) {
      Copy(record.at, sizeof record.header, &record.header);
      if (record.header.size == 0) break;
      if (record.header.type != PERF_RECORD_SAMPLE || record.header.size < sizeof(PerfSample))
        continue;
      Copy(record.at + sizeof record.header, sizeof record.sample, &record.sample);
      std::optional<Record>& first = record.sample.stack_bytes == kFaultStackBytes ? fault : tick;
      if (!first) first = record;
    }
    if (is_on_ && !tick) return false;
    if (tick) Read(*tick, fault, capture);
    if (tick && !stops_itself_) syscall(SYS_ioctl, clock_, PERF_EVENT_IOC_DISABLE, 0);
    __atomic_store_n(&page_->data_tail, head, __ATOMIC_RELEASE);
    is_on_ = false;
    if (fault) awaits_fault_ = false;
    return tick.has_value();
  }

  uint64_t patience_ns() const override { return 3 * kLongestDelayNs; }

 private:
  static constexpr uint32_t kFaultStackBytes = 3 << 10;  // What the ring has left.

  struct Record {
    uint64_t at;
    perf_event_header header;
    PerfSample sample;
  };

  long Open(pid_t thread, uint64_t kind, uint64_t period, uint32_t stack_bytes) const {
    perf_event_attr event{};
    event.size = sizeof event;
    event.type = PERF_TYPE_SOFTWARE;
    event.config = kind;
    event.sample_period = period;
    event.sample_type =
        PERF_SAMPLE_TIME | PERF_SAMPLE_READ | PERF_SAMPLE_REGS_USER | PERF_SAMPLE_STACK_USER;
    event.sample_regs_user = kRegisterMask;
    event.sample_stack_user = stack_bytes;
    event.disabled = event.exclude_hv = event.use_clockid = 1;
    event.exclude_kernel = sees_kernel_ ? 0 : 1;
    event.clockid = CLOCK_MONOTONIC;
    return syscall(SYS_perf_event_open, &event, thread, -1, -1, PERF_FLAG_FD_CLOEXEC);
  }

  void Close() {
    if (faults_ >= 0) syscall(SYS_close, faults_);
    if (page_ != nullptr) syscall(SYS_munmap, page_, page_bytes_ + ring_bytes_);
    syscall(SYS_close, clock_);
  }

  void Copy(uint64_t offset, size_t bytes, void* out) const {
    const char* ring = reinterpret_cast<const char*>(page_) + page_bytes_;
    offset %= ring_bytes_;
    const size_t first = std::min(bytes, ring_bytes_ - offset);
    std::memcpy(out, ring + offset, first);
    std::memcpy(static_cast<char*>(out) + first, ring, bytes - first);
  }

  void Read(const Record& tick, const std::optional<Record>& fault, Capture& capture) {
    constexpr uint64_t kSwitchNs = 500'000;
    const uint64_t ran_ns = tick.sample.count - std::min(asked_count_, tick.sample.count);
    const bool is_late = !sees_kernel_ && ran_ns > period_ns_ * 3 / 2;
    capture = {};
    capture.monotonic_ns = tick.sample.time;
    capture.was_in_kernel =
        is_late || (tick.header.misc & PERF_RECORD_MISC_CPUMODE_MASK) == PERF_RECORD_MISC_KERNEL;
    capture.is_prompt = ran_ns <= kShortestDelayNs * 3 / 2;
    capture.ran_at_once = tick.sample.time < asked_ns_ + ran_ns + kSwitchNs;
    delay_ns_ = std::clamp(is_late ? ran_ns / 8 : delay_ns_ / 4, kShortestDelayNs, kLongestDelayNs);
    // The fault's stack is used only if the fault came before the event first fired in vain. A
    // sample that is very late gives no stack, since after a long system call the thread may be
    // anywhere.
    if (is_late && fault && fault->sample.time >= asked_ns_ &&
        fault->sample.time + ran_ns <= tick.sample.time + period_ns_) {
      ReadStack(*fault, capture.stack);
    } else if (!is_late || ran_ns <= kShortestDelayNs * 5 / 2) {
      ReadStack(tick, capture.stack);
    }
  }

  void ReadStack(const Record& record, StackView& view) const {
    static std::array<char, kStackBytes> stack;
    const uint64_t first = record.at + sizeof record.header + sizeof record.sample;
    uint64_t bytes = 0;
    if (record.sample.stack_bytes != 0)
      Copy(first + record.sample.stack_bytes, sizeof bytes, &bytes);
    bytes = std::min<uint64_t>(bytes, kStackBytes);
    Copy(first, bytes, stack.data());
    view.copy = {stack.data(), std::max<uint64_t>(bytes, 1)};
    for (size_t at = 0; at < kRegisterCount; ++at)
      view.registers.Set(DwarfNumber(at), record.sample.registers[at]);
  }

  const size_t page_bytes_ = static_cast<size_t>(getpagesize());
  const size_t ring_bytes_ = std::max(page_bytes_, size_t{32} << 10);
  const bool stops_itself_ = CanStopItself();
  bool sees_kernel_ = true;
  long clock_ = -1;
  long faults_ = -1;
  perf_event_mmap_page* page_ = nullptr;
  uint64_t period_ns_ = kShortestDelayNs;
  uint64_t delay_ns_ = kShortestDelayNs;
  uint64_t asked_count_ = 0;
  uint64_t asked_ns_ = 0;
  bool is_on_ = false;
  bool awaits_fault_ = false;
};

}  // namespace

std::unique_ptr<Probe> OpenPerfProbe(pid_t thread) { return std::make_unique<PerfProbe>(thread); }

}  // namespace libprof::sampling
