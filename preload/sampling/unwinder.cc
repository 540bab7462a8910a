#include "preload/sampling/unwinder.h"

#include <algorithm>
#include <cstring>

#include "collector/own_memory.h"
#include "preload/modules.h"
#include "proto/format.h"

namespace libprof::sampling {
namespace {

constexpr size_t kWordBytes = sizeof(uint64_t);

class StackMemory {
 public:
  explicit StackMemory(const StackView& stack)
      : is_live_(stack.copy.empty()), base_(stack.registers[kStackPointer]), bytes_(stack.copy) {}

  std::optional<uint64_t> WordAt(uintptr_t address) {
    if (is_live_ && !Has(address)) {
      base_ = address & ~(page_.size() - 1);
      bytes_ = {page_.data(), ReadOwnMemory(base_, page_.data(), page_.size())};
    }
    if (!Has(address)) return std::nullopt;
    uint64_t word = 0;
    std::memcpy(&word, &bytes_[address - base_], sizeof word);
    return word;
  }

 private:
  bool Has(uintptr_t address) const {
    return bytes_.size() >= kWordBytes && address - base_ <= bytes_.size() - kWordBytes;
  }

  const bool is_live_;
  uintptr_t base_;
  std::string_view bytes_;
  std::array<char, 4096> page_;
};

std::optional<uint64_t> Apply(const Rule& rule, const Registers& registers, uint64_t frame_address,
                              StackMemory& memory) {
  if (rule.base != Rule::kFrameAddress && !registers.Has(rule.base)) return std::nullopt;
  const uint64_t value = (rule.base == Rule::kFrameAddress ? frame_address : registers[rule.base]) +
                         static_cast<uint64_t>(int64_t{rule.offset});
  return rule.is_loaded ? memory.WordAt(value) : value;
}

#if defined(__x86_64__)
// Whether the instruction before `address` calls `function`, directly or through a PLT or GOT.
bool FollowsCallOf(uintptr_t address, uintptr_t function) {
  const auto relative = [](const uint8_t* field, uintptr_t end) {
    int32_t distance = 0;
    std::memcpy(&distance, field, sizeof distance);
    return end + static_cast<uintptr_t>(intptr_t{distance});
  };
  const auto holds = [&](uintptr_t slot) {
    uintptr_t word = 0;
    return ReadOwnMemory(slot, &word, sizeof word) == sizeof word && word == function;
  };
  std::array<uint8_t, 6> call{};
  if (ReadOwnMemory(address - call.size(), call.data(), call.size()) != call.size()) return false;
  const uintptr_t target = relative(&call[2], address);
  if (call[0] == 0xff && call[1] == 0x15) return holds(target);
  if (call[1] != 0xe8) return false;
  if (target == function) return true;
  std::array<uint8_t, 12> stub{};
  if (ReadOwnMemory(target, stub.data(), stub.size()) != stub.size()) return false;
  // A landing pad and a prefix may come before the jump.
  for (const size_t at : {0, 4, 5}) {
    if (stub[at] == 0xff && stub[at + 1] == 0x25)
      return holds(relative(&stub[at + 2], target + at + 6));
  }
  return false;
}

// Whether it can be any call: a direct one, or one through a register or memory, of 2 to 7 bytes.
bool FollowsCall(uintptr_t address) {
  std::array<uint8_t, 7> code{};
  if (ReadOwnMemory(address - code.size(), code.data(), code.size()) != code.size()) return false;
  const auto is_indirect = [&](size_t bytes) {
    return code[code.size() - bytes] == 0xff && (code[code.size() - bytes + 1] & 0x38) == 0x10;
  };
  return code[2] == 0xe8 || std::ranges::any_of(std::array<size_t, 5>{2, 3, 4, 6, 7}, is_indirect);
}

// What a function has subtracted from the stack pointer for its variables, once it is at `address`.
size_t BytesOfLocals(uintptr_t function, uintptr_t address) {
  std::array<char, 48> bytes{};
  const size_t length = std::min(bytes.size(), address - function);
  const std::string_view code(bytes.data(), ReadOwnMemory(function, bytes.data(), length));
  const size_t small = code.find("\x48\x83\xec");
  const size_t at = std::min(small, code.find("\x48\x81\xec"));
  if (at == std::string_view::npos || at + 3 + sizeof(uint32_t) > code.size()) return 0;
  uint32_t operand = 0;
  std::memcpy(&operand, &code[at + 3], at == small ? 1 : sizeof operand);
  return operand;
}

// Searches the stack for a blocked thread's frame pointer, which the kernel does not tell. The
// frame pointer points just below the function's return address. The search starts past the
// function's variables, which may hold stale addresses. Within the room for saved registers, any
// word that follows a call instruction is accepted. Further up, where an alloca would have put the
// return address, a word is accepted only if it follows a call of this very function.
void FindFramePointer(uintptr_t function, uintptr_t address, StackMemory& memory,
                      Registers& registers) {
  constexpr size_t kMaxSavedBytes = 5 * kWordBytes;
  constexpr size_t kMaxSearchedBytes = 8192;
  constexpr size_t kAlignment = 16;
  constexpr uint64_t kLowestCode = uint64_t{1} << 16;
  int tries = 48;
  const uintptr_t first =
      (registers[kStackPointer] + BytesOfLocals(function, address) + kAlignment - 1) &
      ~(kAlignment - 1);
  for (uintptr_t at = first; at - first < kMaxSearchedBytes && tries != 0; at += kAlignment) {
    const std::optional<uint64_t> word = memory.WordAt(at + kWordBytes);
    if (!word) return;
    if (*word < kLowestCode || *word >> 47 != 0 || *word - first < kMaxSearchedBytes) continue;
    if (FollowsCallOf(*word, function) ||
        (at - first <= kMaxSavedBytes && FollowsCall(*word) && FindFrameRules(*word - 1)))
      return registers.Set(kFramePointer, at);
    --tries;
  }
}
#else
void FindFramePointer(uintptr_t /*function*/, uintptr_t /*address*/, StackMemory& /*memory*/,
                      Registers& /*registers*/) {}
#endif

}  // namespace

FrameRules Unwinder::RulesAt(uintptr_t address) {
  constexpr size_t kMaxCachedRules = 4096;
  if (const auto known = rules_.find(address); known != rules_.end()) return known->second;
  if (rules_.size() == kMaxCachedRules) rules_.clear();
  std::optional<FrameRules> rules = FindFrameRules(address);
  // What is compiled at run time, as by Julia, has frame pointers.
  if (!rules && !ModuleHolding(reinterpret_cast<const void*>(address))) {
    rules = {{kFramePointer, false, 2 * kWordBytes},
             {kFramePointer, true, kWordBytes},
             {kFramePointer, true, 0}};
  }
  return rules_[address] = rules.value_or(FrameRules{});
}

void Unwinder::Unwind(const StackView& stack, std::vector<uintptr_t>& addresses) {
  constexpr uint64_t kAddressMask = (uint64_t{1} << 48) - 1;  // The rest may be a signature.
  StackMemory memory(stack);
  Registers registers = stack.registers;
  addresses.assign(1, registers[kProgramCounter] + 1);
  while (addresses.size() < kMaxSampleDepth) {
    const FrameRules rules = RulesAt(addresses.back() - 1);
    if (rules.frame_address.base == kFramePointer && !registers.Has(kFramePointer) &&
        !rules.frame_address.is_loaded && rules.function != 0)
      FindFramePointer(rules.function, addresses.back(), memory, registers);
    const std::optional<uint64_t> frame = Apply(rules.frame_address, registers, 0, memory);
    if (!frame || (*frame < registers[kStackPointer] && !rules.is_signal)) return;
    const uint64_t caller =
        Apply(rules.return_address, registers, *frame, memory).value_or(0) & kAddressMask;
    if (caller == 0) return;
    // In an epilogue the tables may still point to where the register was saved.
    std::optional<uint64_t> pointer = Apply(rules.frame_pointer, registers, *frame, memory);
    if (!pointer && addresses.size() == 1 && registers.Has(kFramePointer))
      pointer = registers[kFramePointer];
    registers = {};
    registers.Set(kStackPointer, *frame);
    if (pointer) registers.Set(kFramePointer, *pointer);
    addresses.push_back(caller + (rules.is_signal ? 1 : 0));
  }
}

}  // namespace libprof::sampling
