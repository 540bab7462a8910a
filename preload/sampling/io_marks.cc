#include "preload/sampling/io_marks.h"

#include <dlfcn.h>
#include <pthread.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <algorithm>
#include <atomic>
#include <cerrno>
#include <cstdio>
#include <utility>

#include "collector/thread_id.h"
#include "preload/modules.h"

namespace libprof::sampling {
namespace {

struct IoFunction {
  std::string_view name;
  int stream = -1;  // Which argument is a FILE. Otherwise the first is a descriptor.
};

constexpr auto kIoFunctions = std::to_array<IoFunction>({
    {"read"},
    {"write"},
    {"pread"},
    {"pwrite"},
    {"pread64"},
    {"pwrite64"},
    {"readv"},
    {"writev"},
    {"preadv"},
    {"pwritev"},
    {"preadv64"},
    {"pwritev64"},
    {"__read_chk"},
    {"__pread_chk"},
    {"__pread64_chk"},
    {"fsync"},
    {"fdatasync"},
    {"sendfile"},
    {"sendfile64"},
    {"copy_file_range"},
    {"fread", 3},
    {"fwrite", 3},
    {"__fread_chk", 4},
    {"fflush", 0},
    {"fread_unlocked", 3},
    {"fwrite_unlocked", 3},
});
std::array<std::atomic<void*>, kIoFunctions.size()> io_targets{};

// A sequence lock: the serial is odd while a call is under way, and the rest holds still then.
struct alignas(64) Mark {
  std::atomic<uint64_t> serial;
  std::atomic<uintptr_t> descriptor;
  std::atomic<uintptr_t> return_address;
  std::atomic<uintptr_t> stack_pointer;
  std::atomic<uintptr_t> frame_pointer;
};

constexpr size_t kMarks = 1024;
constexpr size_t kTries = 8;
std::array<Mark, kMarks + 1> marks;  // Threads that find none free share the last, unseen.
std::array<std::atomic<pid_t>, kMarks> owners;
[[gnu::tls_model("initial-exec")]] thread_local constinit Mark* own_mark = nullptr;

size_t PlaceFor(pid_t thread, size_t attempt) {
  return (static_cast<size_t>(thread) + attempt) % kMarks;
}

[[gnu::cold, gnu::noinline]] Mark* ClaimMark() {
  const pid_t self = CurrentThreadId();
  for (size_t attempt = 0; attempt < kTries; ++attempt) {
    const size_t at = PlaceFor(self, attempt);
    if (pid_t owner = 0; owners[at].compare_exchange_strong(owner, self) || owner == self)
      return &marks[at];
  }
  return &marks.back();
}

// All arguments are integers or pointers. The frame has nothing to destroy, so a thread that is
// cancelled in the call unwinds through it with no help from our C++ runtime.
template <size_t kIndex>
uintptr_t MarkIo(uintptr_t a, uintptr_t b, uintptr_t c, uintptr_t d, uintptr_t e, uintptr_t f) {
  constexpr auto kRelaxed = std::memory_order_relaxed;
  if (own_mark == nullptr) [[unlikely]]
    own_mark = ClaimMark();
  Mark& mark = *own_mark;
  uintptr_t descriptor = a;
  if constexpr (constexpr int kStream = kIoFunctions[kIndex].stream; kStream >= 0) {
    const auto* stream = reinterpret_cast<const FILE*>(std::array{a, b, c, d, e}[kStream]);
    descriptor = static_cast<uintptr_t>(stream != nullptr ? stream->_fileno : -1);
  }
  mark.descriptor.store(descriptor, kRelaxed);
  mark.return_address.store(reinterpret_cast<uintptr_t>(__builtin_return_address(0)), kRelaxed);
  mark.stack_pointer.store(reinterpret_cast<uintptr_t>(__builtin_dwarf_cfa()), kRelaxed);
  mark.frame_pointer.store(*static_cast<const uintptr_t*>(__builtin_frame_address(0)), kRelaxed);
  mark.serial.store((mark.serial.load(kRelaxed) + 1) | 1, std::memory_order_release);
  const uintptr_t result = reinterpret_cast<decltype(&MarkIo<kIndex>)>(
      io_targets[kIndex].load(kRelaxed))(a, b, c, d, e, f);
  mark.serial.store((mark.serial.load(kRelaxed) | 1) + 1, std::memory_order_release);
  return result;
}

size_t IoFunctionNamed(std::string_view name) {
  return static_cast<size_t>(std::ranges::find(kIoFunctions, name, &IoFunction::name) -
                             kIoFunctions.begin());
}

// Only where the import leads, or will, to the one definition that comes after this library.
void* ChooseIoWrapper(const HookProvider::Candidate& candidate) {
  static const auto wrappers = []<size_t... kIndices>(std::index_sequence<kIndices...>) {
    return std::array{reinterpret_cast<void*>(&MarkIo<kIndices>)...};
  }
  (std::make_index_sequence<kIoFunctions.size()>());
  const size_t index = IoFunctionNamed(candidate.name);
  if (io_targets[index] == nullptr) {
    void* next = LookUp(RTLD_NEXT, candidate.name.c_str());
    if (next == nullptr || next != LookUp(RTLD_DEFAULT, candidate.name.c_str())) return nullptr;
    io_targets[index] = next;
  }
  return candidate.target == nullptr || candidate.target == io_targets[index] ? wrappers[index]
                                                                              : nullptr;
}

[[gnu::constructor]] void WatchForks() noexcept {
  pthread_atfork(nullptr, nullptr, [] { own_mark = nullptr; });
}

}  // namespace

const HookProvider& IoHookProvider() {
  // A program may compare a function's address, as libcurl does with fwrite's.
  static constexpr HookProvider kHookProvider{
      [](const Import& import) {
        return import.is_call && IoFunctionNamed(import.name) != kIoFunctions.size();
      },
      ChooseIoWrapper};
  return kHookProvider;
}

std::optional<IoCall> FindIoCall(pid_t thread) noexcept {
  for (size_t attempt = 0; attempt < kTries; ++attempt) {
    const size_t at = PlaceFor(thread, attempt);
    if (owners[at] != thread) continue;
    const Mark& mark = marks[at];
    IoCall call{mark.serial, static_cast<int>(mark.descriptor)};
    // Inside the call's instruction, as a running one would be.
    call.caller.Set(kProgramCounter, mark.return_address - 1);
    call.caller.Set(kStackPointer, mark.stack_pointer);
    call.caller.Set(kFramePointer, mark.frame_pointer);
    if (call.serial % 2 == 1 && mark.serial == call.serial) return call;
  }
  return std::nullopt;
}

void SweepIoMarks() noexcept {
  const pid_t process = getpid();
  for (size_t at = 0; at < kMarks; ++at) {
    pid_t owner = owners[at];
    if (owner == 0 || syscall(SYS_tgkill, process, owner, 0) == 0 || errno != ESRCH) continue;
    marks[at].serial = 0;
    owners[at].compare_exchange_strong(owner, 0);
  }
}

}  // namespace libprof::sampling
