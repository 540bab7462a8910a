#include "collector/sample_ring.h"

#include <linux/perf_event.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <cstring>
#include <ctime>
#include <system_error>

namespace libprof {
namespace {

constexpr size_t kRingBytes = size_t{256} << 10;
constexpr uint32_t kStackBytes = 16 << 10;

// The general registers and the instruction pointer, and DWARF's number for each of them in turn.
#if defined(__aarch64__)
constexpr uint64_t kRegisterMask = (uint64_t{1} << StackCopy::kRegisters) - 1;
size_t DwarfNumber(size_t at) { return at; }
#else
constexpr uint64_t kRegisterMask = 0xff01ff;
size_t DwarfNumber(size_t at) {
  constexpr std::array<uint8_t, StackCopy::kRegisters> kNumbers{0, 3, 2,  1,  4,  5,  6,  7, 16,
                                                                8, 9, 10, 11, 12, 13, 14, 15};
  return kNumbers[at];
}
#endif

size_t PageBytes() { return static_cast<size_t>(getpagesize()); }

// After the header. The stack's bytes follow, and then how many of them are real.
struct SampleRecord {
  uint64_t time;
  uint64_t abi;
  std::array<uint64_t, StackCopy::kRegisters> registers;
  uint64_t stack_bytes;
};
static_assert(SampleRing::kCapacity * (sizeof(SampleRecord) + kStackBytes + 16) <= kRingBytes);

perf_event_mmap_page* Open(pid_t thread, uint64_t period_ns) {
  perf_event_attr event{};
  event.size = sizeof event;
  event.type = PERF_TYPE_SOFTWARE;
  event.config = PERF_COUNT_SW_TASK_CLOCK;
  event.sample_period = period_ns;
  event.sample_type = PERF_SAMPLE_TIME | PERF_SAMPLE_REGS_USER | PERF_SAMPLE_STACK_USER;
  event.sample_regs_user = kRegisterMask;
  event.sample_stack_user = kStackBytes;
  event.exclude_kernel = event.exclude_hv = event.use_clockid = 1;
  event.clockid = CLOCK_MONOTONIC;
  const auto fd =
      static_cast<int>(syscall(SYS_perf_event_open, &event, thread, -1, -1, PERF_FLAG_FD_CLOEXEC));
  if (fd < 0) throw std::system_error(errno, std::generic_category(), "perf_event_open");
  // The mapping keeps the event alive, and a forked child does not get it.
  void* memory = mmap(nullptr, PageBytes() + kRingBytes, PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);
  const int error = errno;
  close(fd);
  if (memory == MAP_FAILED) throw std::system_error(error, std::generic_category(), "mmap");
  return static_cast<perf_event_mmap_page*>(memory);
}

}  // namespace

SampleRing::SampleRing(pid_t thread, uint64_t period_ns) : page_(Open(thread, period_ns)) {}

SampleRing::~SampleRing() { munmap(page_, PageBytes() + kRingBytes); }

void SampleRing::Copy(uint64_t offset, size_t bytes, void* out) const {
  const char* ring = reinterpret_cast<const char*>(page_) + PageBytes();
  offset %= kRingBytes;
  const size_t first = std::min(bytes, kRingBytes - offset);
  std::memcpy(out, ring + offset, first);
  std::memcpy(static_cast<char*>(out) + first, ring, bytes - first);
}

bool SampleRing::Take(Sample& sample, std::string& memory, uint64_t& lost) {
  bool taken = false;
  while (!taken && page_->data_tail != __atomic_load_n(&page_->data_head, __ATOMIC_ACQUIRE)) {
    perf_event_header header{};
    const uint64_t body = page_->data_tail + sizeof header;
    Copy(page_->data_tail, sizeof header, &header);
    uint64_t count = 0;
    if (header.type == PERF_RECORD_LOST) {
      Copy(body + sizeof count, sizeof count, &count);
      lost += count;
    } else if (header.type == PERF_RECORD_SAMPLE &&
               header.size >= sizeof header + sizeof(SampleRecord)) {
      SampleRecord record{};
      Copy(body, sizeof record, &record);
      if (record.stack_bytes != 0) {
        Copy(body + sizeof record + record.stack_bytes, sizeof count, &count);
      }
      memory.resize(kStackBytes);
      count = std::min<uint64_t>(count, kStackBytes);
      Copy(body + sizeof record, count, memory.data());
      sample = {record.time, {.bytes = {memory.data(), count}}};
      for (size_t i = 0; i < StackCopy::kRegisters; ++i) {
        sample.stack.registers[DwarfNumber(i)] = record.registers[i];
      }
      taken = true;
    }
    __atomic_store_n(&page_->data_tail, page_->data_tail + header.size, __ATOMIC_RELEASE);
  }
  return taken;
}

}  // namespace libprof
