#pragma once

#include <array>
#include <cstdint>
#include <memory>
#include <string_view>
#include <vector>

namespace libprof {

// A thread of this process as it was at one instant.
struct StackCopy {
#if defined(__aarch64__)
  static constexpr size_t kStackPointer = 31;
  static constexpr size_t kRegisters = 33;
#else
  static constexpr size_t kStackPointer = 7;
  static constexpr size_t kRegisters = 17;
#endif

  // In DWARF's order, with the instruction pointer last.
  std::array<uint64_t, kRegisters> registers{};
  std::string_view bytes;  // From the stack pointer up.
};

// Finds the frames in copies of stacks, with libunwind.
//
// Threads: one at a time, which must keep libraries from being unloaded meanwhile.
class StackUnwinder {
 public:
  // Null, after a warning, if libunwind cannot be loaded.
  static std::unique_ptr<StackUnwinder> Load();
  virtual ~StackUnwinder() = default;

  // The return addresses, outwards. They end where the copy does, or at code with no unwind tables.
  virtual void Unwind(const StackCopy& stack, std::vector<uintptr_t>& callers) = 0;
};

}  // namespace libprof
