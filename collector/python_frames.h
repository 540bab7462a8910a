#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <span>
#include <string>

namespace libprof {

// Reads the frames of CPython 3.9 to 3.14 from its memory, with no GIL. What a running interpreter
// changes meanwhile fails the checks, and gives no frames.
//
// Threads: any may call.
class PythonFrames {
 public:
  enum class Access : uint8_t {
    kOwnThread,  // The caller's own frames, read directly.
    kAnyThread,  // Through the kernel, so that a stale pointer is no crash.
  };

  struct Frame {
    uintptr_t code;
    uint64_t identity;  // Of the code. Another that comes to lie at its address has another.
    uint32_t position;  // Of its instruction, in bytes.
    bool is_entry;      // Native code called it, through the interpreter's loop.
  };

  struct Code {
    std::string function;
    std::string file;
    int32_t first_line = 0;
    std::string line_table;
  };

  // Nothing unless the process has an interpreter whose layout is known.
  static std::optional<PythonFrames> Find(Access access) noexcept;

  // The main interpreter's thread states, by their threads' pthread_t.
  std::map<uintptr_t, uintptr_t> Threads() const;
  uintptr_t OwnerOf(uintptr_t thread_state) const noexcept;  // Its pthread_t, or 0.
  bool IsCollectingGarbage(uintptr_t thread_state) const noexcept;

  // Fills `frames` from the innermost outwards, and returns how many there are.
  size_t Walk(uintptr_t thread_state, std::span<Frame> frames) const noexcept;
  std::optional<Code> ReadCode(uintptr_t code) const;
  uint32_t LineOf(const Code& code, uint32_t position) const noexcept;

 private:
  struct Layout;

  static const Layout* LayoutOf(int minor) noexcept;

  bool Read(uintptr_t address, void* out, size_t bytes) const noexcept;
  uintptr_t Word(uintptr_t address) const noexcept;  // 0 if it cannot be read.
  std::optional<std::string> ReadText(uintptr_t object) const;
  uintptr_t FindCollectingFlag(uintptr_t interpreter) const noexcept;

  Access access_ = Access::kAnyThread;
  int minor_ = 0;
  const Layout* layout_ = nullptr;
  uintptr_t code_type_ = 0;
  void* (*main_interpreter_)() = nullptr;
  void* (*gil_holder_)() = nullptr;  // Before 3.12.
  uintptr_t first_thread_ = 0;       // Offsets in the interpreter. The second is 0 before 3.13.
  uintptr_t collecting_ = 0;
};

}  // namespace libprof
