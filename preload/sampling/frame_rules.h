// Reads .eh_frame for the three things that unwinding needs: the frame's address, the return
// address and the frame pointer. libunwind is not used for it, since samples are on by default:
// loading it takes two of the job's descriptors, and brings in a liblzma that the job's own could
// not replace.
#pragma once

#include <cstdint>
#include <optional>

namespace libprof::sampling {

// Registers go by DWARF's numbers.
#if defined(__aarch64__)
inline constexpr uint8_t kFramePointer = 29;
inline constexpr uint8_t kStackPointer = 31;
inline constexpr uint8_t kProgramCounter = 32;
#else
inline constexpr uint8_t kFramePointer = 6;
inline constexpr uint8_t kStackPointer = 7;
inline constexpr uint8_t kProgramCounter = 16;
#endif

// How to get a value in the caller: a base plus an offset, or the word at that address.
struct Rule {
  static constexpr uint8_t kFrameAddress = 254;  // Bases beside the registers.
  static constexpr uint8_t kUnknown = 255;

  uint8_t base = kUnknown;
  bool is_loaded = false;
  int32_t offset = 0;
};

struct FrameRules {
  Rule frame_address;  // The caller's stack pointer.
  Rule return_address;
  Rule frame_pointer{kFramePointer};
  bool is_signal = false;  // The "return address" is that of an instruction that has yet to run.
  uintptr_t function = 0;
};

// Those that hold at an instruction. No library may be unloaded meanwhile.
std::optional<FrameRules> FindFrameRules(uintptr_t address) noexcept;

}  // namespace libprof::sampling
