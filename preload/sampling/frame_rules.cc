#include "preload/sampling/frame_rules.h"

#include <dwarf.h>

#include <array>
#include <cstring>
#include <string_view>

// libgcc's look-up of the entry that covers an address.
struct UnwindBases {
  void* text;
  void* data;
  void* function;
};
// NOLINTNEXTLINE(bugprone-reserved-identifier)
extern "C" const void* _Unwind_Find_FDE(void* address, UnwindBases* bases);

namespace libprof::sampling {
namespace {

// Past its end it gives zeros.
class TableCursor {
 public:
  TableCursor(const uint8_t* at, size_t bytes) : at_(at), end_(at + bytes) {}

  // An entry, after its length.
  static TableCursor OfEntry(const uint8_t* entry) {
    TableCursor length(entry, sizeof(uint32_t));
    const auto bytes = length.Fixed<uint32_t>();
    return {length.at_, bytes != ~uint32_t{0} ? bytes : 0};
  }

  bool AtEnd() const { return at_ == end_; }
  const uint8_t* at() const { return at_; }

  TableCursor Take(uint64_t bytes) {
    const TableCursor part(at_, std::min<uint64_t>(bytes, end_ - at_));
    at_ = part.end_;
    return part;
  }

  template <typename Number>
  Number Fixed() {
    Number number = 0;
    const TableCursor part = Take(sizeof number);
    std::memcpy(&number, part.at_, part.end_ - part.at_);
    return number;
  }
  uint8_t Byte() { return Fixed<uint8_t>(); }

  uint64_t Unsigned(bool is_signed = false) {
    uint64_t number = 0;
    for (int shift = 0; shift < 64;) {
      const uint8_t byte = Byte();
      number |= uint64_t{byte & 0x7fU} << shift;
      shift += 7;
      if (byte >= 0x80) continue;
      if (is_signed && shift < 64 && (byte & 0x40) != 0) number |= ~uint64_t{0} << shift;
      break;
    }
    return number;
  }
  int64_t Signed() { return static_cast<int64_t>(Unsigned(true)); }

  void SkipPointer(uint8_t encoding) {
    const int form = encoding & 7;
    if (form == DW_EH_PE_uleb128) {
      Unsigned();
    } else {
      Take(form == DW_EH_PE_absptr ? sizeof(void*) : size_t{1} << (form - 1));
    }
  }

 private:
  const uint8_t* at_;
  const uint8_t* end_;
};

Rule RuleOf(uint64_t base, bool is_loaded, int64_t offset) {
  const bool is_known = base <= kProgramCounter || base == Rule::kFrameAddress;
  return {is_known ? static_cast<uint8_t>(base) : Rule::kUnknown, is_loaded,
          static_cast<int32_t>(offset)};
}

// Compilers write few expressions: a register plus an offset, perhaps loaded, for a signal's frame
// or a realigned stack, and the linker's one for a PLT.
Rule RuleOfExpression(TableCursor expression, bool is_loaded, uintptr_t address) {
  const uint8_t first = expression.Byte();
  if (first < DW_OP_breg0 || first > DW_OP_breg31) return {};
  const int64_t offset = expression.Signed();
  const auto rule = [&](bool loads, int64_t more) {
    return RuleOf(first - DW_OP_breg0, loads, offset + more);
  };
  if (expression.AtEnd()) return rule(is_loaded, 0);
  const uint8_t second = expression.Byte();
  if (is_loaded) return {};
  if (second == DW_OP_deref && expression.AtEnd()) return rule(true, 0);
  expression.Take(3);
  const int pushed_from = expression.Byte() - DW_OP_lit0;
  if (second != DW_OP_breg0 + kProgramCounter || expression.Byte() != DW_OP_ge) return {};
  return rule(false, static_cast<int>(address & 15) >= pushed_from ? 8 : 0);
}

class RuleMachine {
 public:
  RuleMachine(uintptr_t function, uintptr_t address) : location_(function), address_(address) {
    rules_.function = function;
  }

  std::optional<FrameRules> Read(const uint8_t* entry) {
    TableCursor own = TableCursor::OfEntry(entry);
    const uint8_t* place = own.at();
    const auto distance = own.Fixed<uint32_t>();
    if (distance == 0) return std::nullopt;
    TableCursor common = TableCursor::OfEntry(place - distance);
    if (!ReadCommonHead(common) || !Run(common)) return std::nullopt;
    initial_ = rules_;
    own.SkipPointer(pointer_encoding_);
    own.SkipPointer(pointer_encoding_);
    own.Take(own.Unsigned());
    return Run(own) ? std::optional(rules_) : std::nullopt;
  }

 private:
  bool ReadCommonHead(TableCursor& common) {
    common.Fixed<uint32_t>();
    const uint8_t version = common.Byte();
    const auto* letters = reinterpret_cast<const char*>(common.at());
    size_t count = 0;
    while (common.Byte() != 0) ++count;
    if (count == 0 || letters[0] != 'z') return false;
    code_step_ = common.Unsigned();
    data_step_ = common.Signed();
    return_register_ = version == 1 ? common.Byte() : common.Unsigned();
    rules_.return_address = RuleOf(return_register_, false, 0);
    TableCursor data = common.Take(common.Unsigned());
    for (const char letter : std::string_view(letters, count)) {
      if (letter == 'R') pointer_encoding_ = data.Byte();
      if (letter == 'L') data.Byte();
      if (letter == 'P') data.SkipPointer(data.Byte());
      if (letter == 'S') rules_.is_signal = true;
    }
    return true;
  }

  void Set(uint64_t number, const Rule& rule) {
    if (number == return_register_) rules_.return_address = rule;
    if (number == kFramePointer) rules_.frame_pointer = rule;
  }
  void SetSaved(uint64_t number, int64_t steps) {
    Set(number, RuleOf(Rule::kFrameAddress, true, steps * data_step_));
  }
  void Restore(uint64_t number) {
    Set(number, number == kFramePointer ? initial_.frame_pointer : initial_.return_address);
  }

  bool Run(TableCursor& program) {
    while (!program.AtEnd() && location_ <= address_) {
      const uint8_t code = program.Byte();
      const uint8_t operand = code & 0x3f;
      if ((code & 0xc0) == DW_CFA_advance_loc) {
        location_ += operand * code_step_;
      } else if ((code & 0xc0) == DW_CFA_offset) {
        SetSaved(operand, static_cast<int64_t>(program.Unsigned()));
      } else if ((code & 0xc0) == DW_CFA_restore) {
        Restore(operand);
      } else if (!RunPlain(code, program) && !RunOnFrame(code, program) &&
                 !RunOnRegister(code, program)) {
        return false;
      }
    }
    return true;
  }

  // Each of these three returns false for an instruction that is not its own.
  bool RunPlain(uint8_t code, TableCursor& program) {
    switch (code) {
      case DW_CFA_nop:
      case DW_CFA_GNU_window_save:  // On aarch64: the return address is signed.
        return true;
      case DW_CFA_GNU_args_size:
        program.Unsigned();
        return true;
      case DW_CFA_advance_loc1:
        location_ += program.Byte() * code_step_;
        return true;
      case DW_CFA_advance_loc2:
        location_ += program.Fixed<uint16_t>() * code_step_;
        return true;
      case DW_CFA_advance_loc4:
        location_ += program.Fixed<uint32_t>() * code_step_;
        return true;
      case DW_CFA_remember_state:
        if (depth_ == remembered_.size()) return false;
        remembered_[depth_++] = rules_;
        return true;
      case DW_CFA_restore_state:
        if (depth_ == 0) return false;
        rules_ = remembered_[--depth_];
        return true;
      default:
        return false;
    }
  }

  bool RunOnFrame(uint8_t code, TableCursor& program) {
    Rule& frame = rules_.frame_address;
    if (code == DW_CFA_def_cfa_expression) {
      frame = RuleOfExpression(program.Take(program.Unsigned()), false, address_);
      return true;
    }
    const bool is_scaled = code == DW_CFA_def_cfa_sf || code == DW_CFA_def_cfa_offset_sf;
    const bool has_base =
        code == DW_CFA_def_cfa || code == DW_CFA_def_cfa_sf || code == DW_CFA_def_cfa_register;
    const bool has_offset = is_scaled || code == DW_CFA_def_cfa || code == DW_CFA_def_cfa_offset;
    if (has_base) frame = RuleOf(program.Unsigned(), false, frame.offset);
    if (has_offset) {
      frame.offset = static_cast<int32_t>(is_scaled ? program.Signed() * data_step_
                                                    : static_cast<int64_t>(program.Unsigned()));
    }
    return has_base || has_offset;
  }

  bool RunOnRegister(uint8_t code, TableCursor& program) {
    const uint64_t number = program.Unsigned();
    switch (code) {
      case DW_CFA_offset_extended:
      case DW_CFA_offset_extended_sf:
        SetSaved(number, static_cast<int64_t>(program.Unsigned(code != DW_CFA_offset_extended)));
        return true;
      case DW_CFA_restore_extended:
        Restore(number);
        return true;
      case DW_CFA_undefined:
        Set(number, {});
        return true;
      case DW_CFA_same_value:
        Set(number, RuleOf(number, false, 0));
        return true;
      case DW_CFA_register:
        Set(number, RuleOf(program.Unsigned(), false, 0));
        return true;
      case DW_CFA_expression:
      case DW_CFA_val_expression:
        Set(number, RuleOfExpression(program.Take(program.Unsigned()), code == DW_CFA_expression,
                                     address_));
        return true;
      default:
        return false;
    }
  }

  uintptr_t location_;
  const uintptr_t address_;
  uint64_t code_step_ = 1;
  int64_t data_step_ = 1;
  uint64_t return_register_ = 0;
  uint8_t pointer_encoding_ = DW_EH_PE_absptr;
  FrameRules rules_;
  FrameRules initial_;
  std::array<FrameRules, 8> remembered_;
  size_t depth_ = 0;
};

}  // namespace

std::optional<FrameRules> FindFrameRules(uintptr_t address) noexcept {
  UnwindBases bases{};
  const void* entry = _Unwind_Find_FDE(reinterpret_cast<void*>(address), &bases);
  if (entry == nullptr) return std::nullopt;
  return RuleMachine(reinterpret_cast<uintptr_t>(bases.function), address)
      .Read(static_cast<const uint8_t*>(entry));
}

}  // namespace libprof::sampling
