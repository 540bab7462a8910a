#include "merge/symbols/binary.h"

#include <dwarf.h>
#include <elfutils/libdwfl.h>

#include <algorithm>
#include <cstdlib>
#include <cstring>
#include <map>
#include <optional>

#include "merge/base/symbols.h"

namespace libprof {
namespace {

constexpr int kMaxNesting = 256;

// What has code, by the end of each of its ranges.
class CodeRanges {
 public:
  // Also those that were only inlined.
  std::vector<Dwarf_Die>& declared() { return declared_; }

  void Add(Dwarf_Die& die) {
    if (dwarf_hasattr(&die, DW_AT_declaration) == 0) declared_.push_back(die);
    Dwarf_Addr base = 0;
    Dwarf_Addr begin = 0;
    Dwarf_Addr end = 0;
    for (ptrdiff_t at = 0; (at = dwarf_ranges(&die, at, &base, &begin, &end)) > 0;) {
      // A linker moves the code that it has discarded to 0.
      if (begin != 0) by_end_[end] = {begin, die};
    }
  }

  Dwarf_Die* Find(Dwarf_Addr address) {
    const auto range = by_end_.upper_bound(address);
    return range != by_end_.end() && range->second.first <= address ? &range->second.second
                                                                    : nullptr;
  }

 private:
  std::map<Dwarf_Addr, std::pair<Dwarf_Addr, Dwarf_Die>> by_end_;
  std::vector<Dwarf_Die> declared_;
};

// Also those inside others, as Fortran's contained procedures and OpenMP's regions are.
void FindFunctions(Dwarf_Die& parent, int nesting, CodeRanges& functions) {
  Dwarf_Die child;
  if (nesting == kMaxNesting || dwarf_child(&parent, &child) != 0) return;
  do {
    const int tag = dwarf_tag(&child);
    if (tag == DW_TAG_subprogram) functions.Add(child);
    if (tag != DW_TAG_inlined_subroutine) FindFunctions(child, nesting + 1, functions);
  } while (dwarf_siblingof(&child, &child) == 0);
}

// The function, and those that were inlined into it at `address`, outermost first.
std::vector<Dwarf_Die> Scopes(Dwarf_Die function, Dwarf_Addr address) {
  std::vector<Dwarf_Die> scopes{function};
  Dwarf_Die die = function;
  for (int nesting = 0; nesting < kMaxNesting && dwarf_child(&die, &die) == 0; ++nesting) {
    while (dwarf_haspc(&die, address) <= 0) {
      if (dwarf_siblingof(&die, &die) != 0) return scopes;
    }
    if (dwarf_tag(&die) == DW_TAG_inlined_subroutine) scopes.push_back(die);
  }
  return scopes;
}

std::string TextOf(Dwarf_Die& die, unsigned name) {
  Dwarf_Attribute attribute;
  const char* text = dwarf_formstring(dwarf_attr_integrate(&die, name, &attribute));
  return text != nullptr ? text : "";
}

Dwarf_Word NumberOf(Dwarf_Die& die, unsigned name) {
  Dwarf_Attribute attribute;
  Dwarf_Word number = 0;
  return dwarf_formudata(dwarf_attr(&die, name, &attribute), &number) == 0 ? number : 0;
}

// The body of an OpenMP region is a function of its own, which goes by that of the one around it.
// Empty where the compiler has not put that into its name.
std::string WithoutOutlining(const std::string& symbol) {
  size_t end = symbol.size();
  for (const char* suffix : {"._omp_fn.", "._omp_cpyfn.", ".omp_outlined", ".omp_task_entry"})
    end = std::min(end, symbol.find(suffix));
  std::string name = symbol.substr(0, end);
  if (end == symbol.size() || name.starts_with("_Z")) return Demangled(name);
  // gfortran has put the procedure's symbol there: `__module_MOD_name`, or `name_`.
  if (const size_t mark = name.find("_MOD_"); name.starts_with("__") && mark != std::string::npos)
    return name.substr(mark + std::strlen("_MOD_"));
  if (name.ends_with('_') && !name.ends_with("__")) name.pop_back();
  return name;
}

// Only C++'s linkage names say more than the plain ones.
std::string NameOf(Dwarf_Die& function) {
  const std::string linkage = TextOf(function, DW_AT_linkage_name);
  return WithoutOutlining(linkage.starts_with("_Z") ? linkage : TextOf(function, DW_AT_name));
}

// For a region that is not named after its function: the one that begins last before it.
std::string NameAround(Dwarf_Die& region, CodeRanges& functions) {
  const auto place = [](Dwarf_Die& die) {
    int line = 0;
    dwarf_decl_line(&die, &line);
    const char* file = dwarf_decl_file(&die);
    return std::pair(std::string_view(file != nullptr ? file : ""), line);
  };
  const auto [file, line] = place(region);
  std::pair<int, std::string> nearest;
  for (Dwarf_Die& function : functions.declared()) {
    const auto [own_file, own_line] = place(function);
    if (own_file != file || own_line > line || own_line <= nearest.first) continue;
    if (std::string name = NameOf(function); !name.empty()) nearest = {own_line, std::move(name)};
  }
  return nearest.second;
}

void SetLine(Dwarf_Die& unit, const char* file, uint64_t line, Source& source) {
  if (file == nullptr || line == 0) return;
  source.file = (std::filesystem::path(TextOf(unit, DW_AT_comp_dir)) / file).lexically_normal();
  source.line = static_cast<uint32_t>(line);
}

class Libdw final : public Binary {
 public:
  bool Load(const std::filesystem::path& path) {
    static const Dwfl_Callbacks callbacks{.find_elf = dwfl_build_id_find_elf,
                                          .find_debuginfo = dwfl_standard_find_debuginfo,
                                          .section_address = dwfl_offline_section_address};
    // Or libdw would ask servers for what is missing, which a compute node cannot reach.
    unsetenv("DEBUGINFOD_URLS");
    session_.reset(dwfl_begin(&callbacks));
    if (!session_) return false;
    module_ = dwfl_report_elf(session_.get(), path.c_str(), path.c_str(), -1, 0, true);
    return dwfl_report_end(session_.get(), nullptr, nullptr) == 0 && module_ != nullptr;
  }

  std::string BuildId() const override {
    const unsigned char* bytes = nullptr;
    GElf_Addr address = 0;
    const int size = dwfl_module_build_id(module_, &bytes, &address);
    return size > 0 ? std::string(bytes, bytes + size) : "";
  }

  std::vector<Source> FramesAt(uint64_t address) override {
    std::vector<Source> frames(1);
    if (!indexed_) Index();
    if (Dwarf_Die* unit = units_.Find(address - bias_)) ReadUnit(*unit, address - bias_, frames);
    if (frames.back().function.empty()) frames.back().function = SymbolAt(address);
    return frames;
  }

 private:
  // Not by .debug_aranges, which Clang leaves out.
  void Index() {
    indexed_ = true;
    for (Dwarf_Die* unit = nullptr;
         (unit = dwfl_module_nextcu(module_, unit, &bias_)) != nullptr;) {
      units_.Add(*unit);
    }
  }

  void ReadUnit(Dwarf_Die& unit, Dwarf_Addr address, std::vector<Source>& frames) {
    if (Dwarf_Line* line = dwarf_getsrc_die(&unit, address)) {
      int number = 0;
      dwarf_lineno(line, &number);
      SetLine(unit, dwarf_linesrc(line, nullptr, nullptr), std::max(number, 0), frames.back());
    }
    const auto [functions, added] = functions_.try_emplace(dwarf_dieoffset(&unit));
    if (added) FindFunctions(unit, 0, functions->second);
    const Dwarf_Die* function = functions->second.Find(address);
    if (function == nullptr) return;
    Dwarf_Files* files = nullptr;
    dwarf_getsrcfiles(&unit, &files, nullptr);
    for (std::vector<Dwarf_Die> scopes = Scopes(*function, address);; scopes.pop_back()) {
      Dwarf_Die& scope = scopes.back();
      frames.back().function = NameOf(scope);
      if (frames.back().function.empty())
        frames.back().function = NameAround(scope, functions->second);
      if (scopes.size() == 1) return;
      SetLine(unit, dwarf_filesrc(files, NumberOf(scope, DW_AT_call_file), nullptr, nullptr),
              NumberOf(scope, DW_AT_call_line), frames.emplace_back());
    }
  }

  // libdw's own search goes through all symbols each time, and a large library has a million.
  void IndexSymbols() {
    symbols_.emplace();
    for (int index = 1, count = dwfl_module_getsymtab(module_); index < count; ++index) {
      GElf_Sym symbol{};
      GElf_Addr address = 0;
      GElf_Word section = 0;
      const char* name =
          dwfl_module_getsym_info(module_, index, &symbol, &address, &section, nullptr, nullptr);
      if (name == nullptr || section == SHN_UNDEF || symbol.st_size == 0 ||
          GELF_ST_TYPE(symbol.st_info) == STT_OBJECT || GELF_ST_TYPE(symbol.st_info) == STT_TLS)
        continue;
      symbols_->push_back({address, symbol.st_size, name});
    }
    // Of several names for one function, that with the fewest underscores in front comes last.
    std::ranges::stable_sort(*symbols_, {}, [](const Symbol& symbol) {
      return std::pair(symbol.address, ~std::strspn(symbol.name, "_"));
    });
  }

  // In a stripped file the nearest symbol may be that of another function.
  std::string SymbolAt(uint64_t address) {
    if (!symbols_) IndexSymbols();
    const auto after = std::ranges::upper_bound(*symbols_, address, {}, &Symbol::address);
    if (after == symbols_->begin() || address - after[-1].address >= after[-1].bytes) return "";
    const std::string name = WithoutOutlining(after[-1].name);
    return name.empty() ? after[-1].name : name;
  }

  struct Symbol {
    uint64_t address;
    uint64_t bytes;
    const char* name;
  };

  std::optional<std::vector<Symbol>> symbols_;
  std::unique_ptr<Dwfl, decltype(&dwfl_end)> session_{nullptr, dwfl_end};
  Dwfl_Module* module_ = nullptr;
  bool indexed_ = false;
  Dwarf_Addr bias_ = 0;  // Of the debug information, against the file.
  CodeRanges units_;
  std::map<Dwarf_Off, CodeRanges> functions_;  // By unit.
};

}  // namespace

std::unique_ptr<Binary> Binary::Open(const std::filesystem::path& path) {
  std::error_code ignored;
  auto binary = std::make_unique<Libdw>();
  return std::filesystem::is_regular_file(path, ignored) && binary->Load(path) ? std::move(binary)
                                                                               : nullptr;
}

}  // namespace libprof
