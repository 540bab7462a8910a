#pragma once

#include <tsl/robin_map.h>

#include <array>
#include <string_view>
#include <vector>

#include "preload/sampling/frame_rules.h"
#include "proto/scatter.h"

namespace libprof::sampling {

// Those of a thread's registers that are known.
class Registers {
 public:
  void Set(size_t number, uint64_t value) {
    values_[number] = value;
    known_ |= uint64_t{1} << number;
  }
  bool Has(size_t number) const { return number <= kProgramCounter && (known_ >> number & 1) != 0; }
  uint64_t operator[](size_t number) const { return values_[number]; }

 private:
  std::array<uint64_t, kProgramCounter + 1> values_{};
  uint64_t known_ = 0;
};

// A thread as it was at one instant.
struct StackView {
  Registers registers;  // At least the stack pointer and the program counter.
  // From the stack pointer up. If it is empty, the thread's own stack is read, and the caller must
  // see that the thread has not moved on meanwhile.
  std::string_view copy;
};

// Finds the frames of the process's own threads.
//
// Threads: one at a time, which must keep libraries from being unloaded meanwhile.
class Unwinder {
 public:
  // Innermost first. Each is taken for a return address, so a running instruction has 1 added. They
  // end where the stack does, or the copy, or at a module's code that has no tables.
  void Unwind(const StackView& stack, std::vector<uintptr_t>& addresses);

  // After a module has been loaded or unloaded.
  void Forget() { rules_.clear(); }

 private:
  FrameRules RulesAt(uintptr_t address);

  tsl::robin_map<uint64_t, FrameRules, Scatter> rules_;
};

}  // namespace libprof::sampling
