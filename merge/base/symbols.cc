#include "merge/base/symbols.h"

#include <fmt/format.h>

#include <algorithm>
#include <stdexcept>

#include "merge/base/formatter.h"

// Or its header declares basename again, differently.
#define HAVE_DECL_BASENAME 1
#include <libiberty/demangle.h>

namespace libprof {
namespace {

bool IsInWord(char letter) {
  const auto byte = static_cast<unsigned char>(letter);
  return std::isalnum(byte) != 0 || byte == '_' || byte >= 0x80;
}

// Parameters, casts and anonymous namespaces are in round brackets, and lambdas in curly ones.
std::string WithoutBrackets(std::string_view name) {
  std::string rest;
  for (size_t at = 0, depth = 0; at < name.size(); ++at) {
    const std::string_view here = name.substr(at);
    const auto skip = [&](std::string_view start) {
      if (here.starts_with(start)) at += start.size() - 1;
      return here.starts_with(start);
    };
    if (here[0] == '(' || here[0] == '{' || skip("::{") || skip("::operator(")) {
      ++depth;
    } else if (depth == 0) {
      rest += here[0];
    } else if (skip(") const") || here[0] == ')' || here[0] == '}') {
      --depth;
    }
  }
  return rest;
}

std::string Bare(std::string_view name) {
  if (name.starts_with("void ")) name.remove_prefix(5);
  std::string bare;
  for (const char letter : WithoutBrackets(name)) {
    bare += letter;
    if (!bare.ends_with("::") || bare.ends_with(">::")) continue;
    bare.resize(bare.size() - 2);
    while (!bare.empty() && IsInWord(bare.back())) bare.pop_back();
  }
  return bare;
}

// Its start, and then from the word in which it differs from the most like of the others.
std::string DistinctivePart(const std::string& name, std::span<const std::string> all) {
  constexpr size_t kStartBytes = 30;
  size_t from = 0;
  for (const std::string& other : all) {
    if (other == name) continue;
    from =
        std::max(from, static_cast<size_t>(std::ranges::mismatch(name, other).in1 - name.begin()));
  }
  const size_t earliest = from - std::min(from, kStartBytes);
  while (from > earliest && IsInWord(name[from - 1])) --from;
  return Shortened(from > kStartBytes ? name.substr(0, kStartBytes) + "..." + name.substr(from)
                                      : name);
}

}  // namespace

// The standard library's demangler refuses more than 1,024 bytes, and CUTLASS's names are longer.
std::string Demangled(const std::string& symbol) {
  // The first bounds its use of the stack. A short symbol can stand for a text of any length.
  constexpr size_t kMaxSymbolBytes = size_t{16} << 10;
  constexpr size_t kMaxTextBytes = size_t{256} << 10;
  if (!symbol.starts_with("_Z") || symbol.size() > kMaxSymbolBytes) return symbol;
  const auto append = [](const char* text, size_t bytes, void* name) {
    if (static_cast<std::string*>(name)->append(text, bytes).size() > kMaxTextBytes) {
      throw std::length_error("name");
    }
  };
  std::string name;
  try {
    constexpr int kOptions = DMGL_PARAMS | DMGL_NO_RECURSE_LIMIT;
    return cplus_demangle_v3_callback(symbol.c_str(), kOptions, append, &name) != 0 ? name : symbol;
  } catch (const std::length_error&) {
    return name.substr(0, kMaxTextBytes) + "...";
  }
}

bool IsNamed(std::string_view name, std::string_view wanted) {
  if (wanted.empty()) return false;
  // Only what lies outside all brackets is the name itself.
  int depth = 0;
  for (size_t at = 0; at < name.size(); ++at) {
    const std::string_view before = name.substr(0, at);
    if (depth == 0 && name.substr(at).starts_with(wanted) &&
        (at == 0 || before.ends_with("::") || before.ends_with(' ') || before.ends_with('.') ||
         before.ends_with("_MOD_"))) {
      const std::string_view rest = name.substr(at + wanted.size());
      if (rest.empty() || rest == "_" || rest[0] == '<' || rest[0] == '(') return true;
    }
    depth +=
        (name[at] == '<' || name[at] == '(' ? 1 : 0) - (name[at] == '>' || name[at] == ')' ? 1 : 0);
  }
  return false;
}

std::string KernelLabel(const std::string& name) {
  return Shortened(name.size() > kCellBytes ? Bare(name) : name);
}

std::vector<std::string> KernelLabels(std::span<const std::string> names) {
  std::vector<std::string> labels(names.size());
  std::vector<std::string> bare(names.size());
  std::ranges::transform(names, labels.begin(), KernelLabel);
  std::ranges::transform(names, bare.begin(), Bare);
  const auto part_alike = [&](auto relabel) {
    const std::vector<std::string> before = labels;
    for (size_t at = 0; at < names.size(); ++at) {
      if (std::ranges::count(before, before[at]) > 1) labels[at] = relabel(at);
    }
  };
  part_alike([&](size_t at) { return DistinctivePart(bare[at], bare); });
  part_alike([&](size_t at) { return DistinctivePart(names[at], names); });
  part_alike([&](size_t at) { return fmt::format("{} #{}", labels[at], at + 1); });
  return labels;
}

}  // namespace libprof
