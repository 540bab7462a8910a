#include "collector/python_frames.h"

#include <array>
#include <cstdlib>
#include <cstring>

#include "collector/own_memory.h"
#include "collector/symbol_lookup.h"
#include "proto/hash.h"
#include "proto/text.h"

namespace libprof {

// Offsets in bytes, which hold for all releases of a minor version with a GIL, on 64 bits.
struct PythonFrames::Layout {
  struct {
    uint16_t first_thread;
    uint16_t gc;  // If not 0, these are places in _Py_DebugOffsets that hold the offsets.
    uint16_t collecting;
  } interpreter;
  struct {
    uint16_t owner;
    uint16_t frame;
    uint16_t status;
  } thread;
  struct {
    uint16_t caller;
    uint16_t code;
    uint16_t position;
    uint16_t kind;  // `is_entry` in 3.11, and `owner` later.
  } frame;
  struct {
    uint16_t first_line;
    uint16_t file;  // The name follows.
    uint16_t line_table;
    uint16_t instructions;
  } code;
};

namespace {

constexpr size_t kTypeOffset = 8;
constexpr size_t kLengthOffset = 16;
constexpr size_t kNextThreadOffset = 8;

template <typename Value, size_t kBytes>
Value ValueAt(const std::array<char, kBytes>& bytes, size_t offset) {
  Value value;
  std::memcpy(&value, &bytes[offset], sizeof value);
  return value;
}

// Pairs of steps in the code and in the line. In 3.9 a line begins after its step, and in 3.10
// before it.
int64_t LineInPairs(std::string_view table, int64_t line, uint32_t position, bool line_first) {
  constexpr int8_t kNoLine = -128;
  for (size_t at = 0, address = 0; at + 1 < table.size(); at += 2) {
    const auto step = static_cast<int8_t>(table[at + 1]);
    address += static_cast<uint8_t>(table[at]);
    if (address > position && !line_first) break;
    if (!line_first || step != kNoLine) line += step;
    if (address > position) break;
  }
  return line;
}

// From 3.11, an entry begins with the only byte of it that has its top bit set.
int64_t LineInLocations(std::string_view table, int64_t line, uint32_t position) {
  for (size_t at = 0, address = 0; at < table.size() && address <= position; ++at) {
    const auto head = static_cast<uint8_t>(table[at]);
    if (head < 0x80) continue;
    address += 2 * size_t{(head & 7U) + 1};
    const int form = head >> 3 & 15;
    if (form == 11 || form == 12) line += form - 10;
    if (form != 13 && form != 14) continue;
    uint32_t value = 0;
    for (size_t part = 0; part < 5 && at + 1 + part < table.size(); ++part) {
      const auto byte = static_cast<uint8_t>(table[at + 1 + part]);
      value |= (byte & 63U) << 6 * part;
      if ((byte & 64) == 0) break;
    }
    line += (value & 1) != 0 ? -int64_t{value >> 1} : int64_t{value >> 1};
  }
  return line;
}

}  // namespace

const PythonFrames::Layout* PythonFrames::LayoutOf(int minor) noexcept {
  constexpr int kFirstMinor = 9;
  static constexpr std::array<Layout, 6> kLayouts{{
      {{8, 0, 0}, {176, 24, 0}, {24, 32, 104, 0}, {40, 104, 120, 0}},
      {{8, 0, 0}, {176, 24, 0}, {24, 32, 96, 0}, {40, 104, 120, 0}},
      {{16, 0, 0}, {152, 56, 0}, {48, 32, 56, 68}, {72, 112, 136, 184}},
      {{72, 0, 0}, {136, 56, 24}, {8, 0, 56, 70}, {68, 112, 136, 192}},
      {{72, 80, 576}, {152, 72, 32}, {8, 0, 56, 70}, {68, 112, 136, 200}},
      {{72, 88, 656}, {152, 72, 32}, {8, 0, 56, 74}, {68, 112, 136, 208}},
  }};
  const auto index = static_cast<size_t>(minor - kFirstMinor);
  return index < kLayouts.size() ? &kLayouts[index] : nullptr;
}

std::optional<PythonFrames> PythonFrames::Find(Access access) noexcept {
  const char* (*version)() = nullptr;
  if (!BindGlobal("Py_GetVersion", version) || !std::string_view(version()).starts_with("3."))
    return std::nullopt;
  PythonFrames python;
  python.access_ = access;
  python.minor_ = static_cast<int>(std::strtol(version() + 2, nullptr, 10));
  python.layout_ = LayoutOf(python.minor_);
  python.code_type_ = reinterpret_cast<uintptr_t>(LookUp(RTLD_DEFAULT, "PyCode_Type"));
  BindGlobal("PyInterpreterState_Main", python.main_interpreter_);
  if (python.layout_ == nullptr || python.main_interpreter_ == nullptr) return std::nullopt;
  if (python.minor_ < 12) BindGlobal("_PyThreadState_UncheckedGet", python.gil_holder_);
  const auto& offsets = python.layout_->interpreter;
  python.first_thread_ = offsets.first_thread;
  if (offsets.gc == 0) return python;

  constexpr size_t kFreeThreadedOffset = 16;
  const auto table = reinterpret_cast<uintptr_t>(LookUp(RTLD_DEFAULT, "_PyRuntime"));
  if (table == 0 || python.Word(table + kFreeThreadedOffset) != 0) return std::nullopt;
  python.first_thread_ = python.Word(table + offsets.first_thread);
  python.collecting_ = python.Word(table + offsets.gc) + python.Word(table + offsets.collecting);
  return python;
}

bool PythonFrames::Read(uintptr_t address, void* out, size_t bytes) const noexcept {
  if (access_ == Access::kAnyThread) return ReadOwnMemory(address, out, bytes) == bytes;
  std::memcpy(out, reinterpret_cast<const void*>(address), bytes);
  return true;
}

uintptr_t PythonFrames::Word(uintptr_t address) const noexcept {
  uintptr_t word = 0;
  return Read(address, &word, sizeof word) ? word : 0;
}

std::map<uintptr_t, uintptr_t> PythonFrames::Threads() const {
  std::map<uintptr_t, uintptr_t> threads;
  const auto interpreter = reinterpret_cast<uintptr_t>(main_interpreter_());
  // A list that is being changed may lead in a circle.
  constexpr size_t kMaxThreads = 16384;
  uintptr_t state = interpreter != 0 ? Word(interpreter + first_thread_) : 0;
  for (size_t seen = 0; state != 0 && seen < kMaxThreads; ++seen) {
    // One that is made for a new thread has its maker's id at first. The oldest comes last.
    threads[OwnerOf(state)] = state;
    state = Word(state + kNextThreadOffset);
  }
  threads.erase(0);
  return threads;
}

uintptr_t PythonFrames::OwnerOf(uintptr_t thread_state) const noexcept {
  return Word(thread_state + layout_->thread.owner);
}

// Its place differs between patch releases. It follows a pointer to the first of the collector's
// generations, which lie just before that pointer.
uintptr_t PythonFrames::FindCollectingFlag(uintptr_t interpreter) const noexcept {
  constexpr size_t kGenerationsBytes = 72;
  constexpr size_t kPointerToFlagBytes = 104;
  if (collecting_ != 0) return interpreter + collecting_;
  std::array<uintptr_t, 128> words{};
  if (!Read(interpreter, words.data(), sizeof words)) return 0;
  for (size_t at = 0; at < words.size(); ++at) {
    const uintptr_t address = interpreter + at * sizeof words[0];
    if (words[at] == address - kGenerationsBytes) return address + kPointerToFlagBytes;
  }
  return 0;
}

bool PythonFrames::IsCollectingGarbage(uintptr_t thread_state) const noexcept {
  constexpr uintptr_t kHoldsGil = 0x10;
  const uintptr_t flag = FindCollectingFlag(reinterpret_cast<uintptr_t>(main_interpreter_()));
  if (flag == 0 || static_cast<uint32_t>(Word(flag)) == 0) return false;
  return gil_holder_ != nullptr ? reinterpret_cast<uintptr_t>(gil_holder_()) == thread_state
                                : (Word(thread_state + layout_->thread.status) & kHoldsGil) != 0;
}

size_t PythonFrames::Walk(uintptr_t thread_state, std::span<Frame> frames) const noexcept {
  constexpr uint8_t kOwnedByNativeCode = 3;
  constexpr uintptr_t kTagBits = 3;
  const auto& [interpreter_at, thread_at, frame_at, code_at] = *layout_;
  uintptr_t frame = Word(thread_state + thread_at.frame);
  if (frame != 0 && (minor_ == 11 || minor_ == 12)) frame = Word(frame + (minor_ == 11 ? 8 : 0));
  size_t count = 0;
  for (size_t steps = 0; frame != 0 && count < frames.size() && steps < 3 * frames.size() + 4;
       ++steps) {
    std::array<char, 112> fields;
    if (!Read(frame, fields.data(), std::max(frame_at.position + 8, frame_at.kind + 1))) return 0;
    frame = ValueAt<uintptr_t>(fields, frame_at.caller);
    const auto kind = ValueAt<uint8_t>(fields, frame_at.kind);
    if (minor_ >= 12 && kind >= kOwnedByNativeCode) {
      if (count != 0) frames[count - 1].is_entry = true;
      continue;
    }
    const uintptr_t code = ValueAt<uintptr_t>(fields, frame_at.code) & ~kTagBits;
    std::array<char, 144> head;
    if (!Read(code, head.data(), code_at.line_table + sizeof code) ||
        ValueAt<uintptr_t>(head, kTypeOffset) != code_type_)
      return 0;
    // The interpreter's own trampolines have no line.
    const auto first_line = ValueAt<uint32_t>(head, code_at.first_line);
    if (first_line == 0) continue;
    const int64_t position =
        minor_ >= 11 ? static_cast<int64_t>(ValueAt<uintptr_t>(fields, frame_at.position) - code -
                                            code_at.instructions)
                     : int64_t{ValueAt<int32_t>(fields, frame_at.position)} * (minor_ - 8);
    frames[count++] = {code,
                       HashWords({code, first_line, ValueAt<uintptr_t>(head, code_at.file),
                                  ValueAt<uintptr_t>(head, code_at.file + sizeof code),
                                  ValueAt<uintptr_t>(head, code_at.line_table)}),
                       static_cast<uint32_t>(std::max<int64_t>(position, 0)),
                       minor_ < 11 || (minor_ == 11 && kind != 0)};
  }
  return count;
}

std::optional<std::string> PythonFrames::ReadText(uintptr_t object) const {
  constexpr size_t kMaxCharacters = 256;
  constexpr size_t kStateOffset = 32;
  std::array<char, 40> head;
  if (!Read(object, head.data(), head.size())) return std::nullopt;
  const auto state = ValueAt<uint32_t>(head, kStateOffset);
  const size_t width = state >> 2 & 7;
  const bool is_compact = (state & 0x20) != 0;
  const bool is_ascii = (state & 0x40) != 0;
  if (!is_compact || (width != 1 && width != 2 && width != 4)) return std::nullopt;
  const size_t ascii_head = minor_ < 12 ? 48 : 40;
  const size_t other_head = minor_ < 12 ? 72 : 56;
  // Of a long path, the end says most.
  const auto length = ValueAt<size_t>(head, kLengthOffset);
  const size_t kept = std::min(length, kMaxCharacters);
  std::array<char, 4 * kMaxCharacters> units;
  if (!Read(object + (is_ascii ? ascii_head : other_head) + (length - kept) * width, units.data(),
            kept * width))
    return std::nullopt;
  std::string text;
  for (size_t at = 0; at < kept; ++at) {
    uint32_t unit = 0;
    std::memcpy(&unit, &units[at * width], width);
    // Such a one stands for a byte of a file's name that is not UTF-8.
    if (unit >= 0xdc80 && unit <= 0xdcff) {
      text += static_cast<char>(unit);
    } else {
      AppendUtf8(unit, text);
    }
  }
  return text;
}

std::optional<PythonFrames::Code> PythonFrames::ReadCode(uintptr_t code) const {
  constexpr size_t kMaxTableBytes = size_t{1} << 20;
  constexpr size_t kBytesOffset = 32;
  const auto& at = layout_->code;
  std::optional<std::string> file = ReadText(Word(code + at.file));
  std::optional<std::string> function = ReadText(Word(code + at.file + sizeof code));
  const uintptr_t table = Word(code + at.line_table);
  const size_t bytes = Word(table + kLengthOffset);
  if (!file || !function || function->empty() || bytes > kMaxTableBytes) return std::nullopt;
  Code read{std::move(*function), std::move(*file),
            static_cast<int32_t>(Word(code + at.first_line)), std::string(bytes, '\0')};
  if (!Read(table + kBytesOffset, read.line_table.data(), bytes)) return std::nullopt;
  return read;
}

uint32_t PythonFrames::LineOf(const Code& code, uint32_t position) const noexcept {
  const int64_t line = minor_ >= 11
                           ? LineInLocations(code.line_table, code.first_line, position)
                           : LineInPairs(code.line_table, code.first_line, position, minor_ == 10);
  return static_cast<uint32_t>(std::max<int64_t>(line, 1));
}

}  // namespace libprof
