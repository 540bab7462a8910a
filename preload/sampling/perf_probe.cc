#include <linux/perf_event.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <sys/utsname.h>
#include <unistd.h>

#include <algorithm>
#include <cstring>
#include <system_error>

#include "collector/clock.h"
#include "collector/kernel_file.h"
#include "preload/sampling/probe.h"
#include "preload/sampling/task_files.h"
#include "proto/usage.h"

namespace libprof::sampling {
namespace {

constexpr uint64_t kShortestDelayNs = 60'000;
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
// does.
uint64_t PinnedKib() {
  std::array<char, 4096> buffer{};
  return NumberAfter("VmPin:", TaskFile("/proc/thread-self/status").Read(buffer));
}

class PerfProbe final : public Probe {
 public:
  explicit PerfProbe(pid_t thread) {
    perf_event_attr event{};
    event.size = sizeof event;
    event.type = PERF_TYPE_SOFTWARE;
    event.config = PERF_COUNT_SW_TASK_CLOCK;
    event.sample_period = period_ns_;
    event.sample_type =
        PERF_SAMPLE_TIME | PERF_SAMPLE_READ | PERF_SAMPLE_REGS_USER | PERF_SAMPLE_STACK_USER;
    event.sample_regs_user = kRegisterMask;
    event.sample_stack_user = kStackBytes;
    event.disabled = event.exclude_kernel = event.exclude_hv = event.use_clockid = 1;
    event.clockid = CLOCK_MONOTONIC;
    fd_ = syscall(SYS_perf_event_open, &event, thread, -1, -1, PERF_FLAG_FD_CLOEXEC);
    if (fd_ < 0) throw std::system_error(errno, std::generic_category(), "perf_event_open");
    const uint64_t pinned_kib = PinnedKib();
    // Not the C library's, which MPI's memory hooks replace.
    const long memory = syscall(SYS_mmap, nullptr, page_bytes_ + ring_bytes_,
                                PROT_READ | PROT_WRITE, MAP_SHARED, fd_, 0L);
    if (memory != -1) page_ = reinterpret_cast<perf_event_mmap_page*>(memory);
    if (page_ != nullptr && PinnedKib() <= pinned_kib) return;
    Close();
    throw std::system_error(ENOMEM, std::generic_category(), "the allowance for perf events");
  }
  PerfProbe(const PerfProbe&) = delete;
  PerfProbe& operator=(const PerfProbe&) = delete;
  ~PerfProbe() override { Close(); }

  // While the thread is in the kernel, the event fires in vain at each period. So the period grows
  // for a thread that is found there.
  void Ask(uint64_t spread_ns) override {
    if (is_on_ || !stops_itself_) delay_ns_ = kLongestDelayNs;
    if (const uint64_t period_ns = std::max(delay_ns_, spread_ns); period_ns != period_ns_) {
      period_ns_ = period_ns;
      syscall(SYS_ioctl, fd_, PERF_EVENT_IOC_PERIOD, &period_ns_);
    }
    syscall(SYS_read, fd_, &asked_count_, sizeof asked_count_);
    if (!std::exchange(is_on_, true))
      syscall(SYS_ioctl, fd_, stops_itself_ ? PERF_EVENT_IOC_REFRESH : PERF_EVENT_IOC_ENABLE, 1);
    asked_ns_ = Clock::MonotonicNs();
  }

  bool Take(Capture& capture) override {
    const uint64_t head = __atomic_load_n(&page_->data_head, __ATOMIC_ACQUIRE);
    bool taken = false;
    perf_event_header header{};
    for (uint64_t at = page_->data_tail; at < head && !taken; at += header.size) {
      Copy(at, sizeof header, &header);
      if (header.size == 0) break;
      taken = header.type == PERF_RECORD_SAMPLE;
      if (taken) Read(at + sizeof header, header.size - sizeof header, capture);
    }
    if (taken && !stops_itself_) syscall(SYS_ioctl, fd_, PERF_EVENT_IOC_DISABLE, 0);
    __atomic_store_n(&page_->data_tail, head, __ATOMIC_RELEASE);
    if (taken) is_on_ = false;
    return taken;
  }

  uint64_t patience_ns() const override { return 3 * kLongestDelayNs; }

 private:
  void Close() {
    if (page_ != nullptr) syscall(SYS_munmap, page_, page_bytes_ + ring_bytes_);
    syscall(SYS_close, fd_);
  }

  void Copy(uint64_t offset, size_t bytes, void* out) const {
    const char* ring = reinterpret_cast<const char*>(page_) + page_bytes_;
    offset %= ring_bytes_;
    const size_t first = std::min(bytes, ring_bytes_ - offset);
    std::memcpy(out, ring + offset, first);
    std::memcpy(static_cast<char*>(out) + first, ring, bytes - first);
  }

  void Read(uint64_t body, size_t body_bytes, Capture& capture) {
    constexpr uint64_t kSwitchNs = 500'000;
    static std::array<char, kStackBytes> stack;
    capture = {};
    if (body_bytes < sizeof(PerfSample)) return;
    PerfSample sample{};
    Copy(body, sizeof sample, &sample);
    uint64_t bytes = 0;
    if (sample.stack_bytes != 0)
      Copy(body + sizeof sample + sample.stack_bytes, sizeof bytes, &bytes);
    bytes = std::min<uint64_t>(bytes, kStackBytes);
    Copy(body + sizeof sample, bytes, stack.data());

    const uint64_t ran_ns = sample.count - std::min(asked_count_, sample.count);
    capture.monotonic_ns = sample.time;
    capture.was_in_kernel = ran_ns > period_ns_ * 7 / 4;
    capture.is_prompt = ran_ns <= 2 * kShortestDelayNs;
    capture.ran_at_once = sample.time < asked_ns_ + ran_ns + kSwitchNs;
    delay_ns_ = std::clamp(capture.was_in_kernel ? ran_ns / 8 : delay_ns_ / 4, kShortestDelayNs,
                           kLongestDelayNs);
    // By then the thread may be anywhere.
    if (ran_ns > patience_ns()) return;
    capture.stack.copy = {stack.data(), std::max<uint64_t>(bytes, 1)};
    for (size_t at = 0; at < kRegisterCount; ++at)
      capture.stack.registers.Set(DwarfNumber(at), sample.registers[at]);
  }

  const size_t page_bytes_ = static_cast<size_t>(getpagesize());
  const size_t ring_bytes_ = std::max(page_bytes_, size_t{32} << 10);
  const bool stops_itself_ = CanStopItself();
  long fd_ = -1;
  perf_event_mmap_page* page_ = nullptr;
  uint64_t period_ns_ = kShortestDelayNs;
  uint64_t delay_ns_ = kShortestDelayNs;
  uint64_t asked_count_ = 0;
  uint64_t asked_ns_ = 0;
  bool is_on_ = false;
};

}  // namespace

std::unique_ptr<Probe> OpenPerfProbe(pid_t thread) { return std::make_unique<PerfProbe>(thread); }

}  // namespace libprof::sampling
