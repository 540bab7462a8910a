#include "merge/symbols/source.h"

#include <fmt/format.h>

#include "merge/base/formatter.h"

namespace libprof {
namespace {

// C++'s parameters are long, and seldom say more. Those of a function around a lambda stay.
std::string WithoutParameters(const std::string& function) {
  const size_t close = function.rfind(')');
  if (close == std::string::npos || function.find(':', close) != std::string::npos) return function;
  int depth = 0;
  for (size_t at = close; at > 0; --at) {
    depth += (function[at] == ')' ? 1 : 0) - (function[at] == '(' ? 1 : 0);
    if (depth == 0) return function.substr(0, at);
  }
  return function;
}

// Only a template's name has one, and it ends at the last space outside all brackets.
std::string WithoutReturnType(const std::string& function) {
  if (!function.ends_with('>') || function.find("operator") != std::string::npos) return function;
  int depth = 0;
  for (size_t at = function.size() - 1; at > 0; --at) {
    const char letter = function[at];
    depth += (letter == '>' || letter == ')' ? 1 : 0) - (letter == '<' || letter == '(' ? 1 : 0);
    if (depth == 0 && letter == ' ') return function.substr(at + 1);
  }
  return function;
}

// Julia compiles `step` as `julia_step_42`, with a number that may differ between ranks.
std::string WithoutJuliasMarks(const std::string& function) {
  constexpr std::string_view kPrefix = "julia_";
  const size_t end = function.find_last_not_of("0123456789");
  if (!function.starts_with(kPrefix) || end <= kPrefix.size() || end + 1 == function.size() ||
      function[end] != '_')
    return function;
  return function.substr(kPrefix.size(), end - kPrefix.size());
}

}  // namespace

std::string Source::Line() const {
  if (line != 0) return fmt::format("{}:{}", file.substr(file.rfind('/') + 1), line);
  return address.empty() ? "an unknown site" : address;
}

std::string Source::Text() const {
  return function.empty() ? Line() : Line() + " in " + Shortened(Function());
}

std::string Source::Function() const {
  if (!function.empty()) return WithoutJuliasMarks(WithoutReturnType(WithoutParameters(function)));
  const size_t plus = address.rfind('+');
  return fmt::format("[{}]", plus != std::string::npos ? address.substr(0, plus) : "unknown code");
}

}  // namespace libprof
