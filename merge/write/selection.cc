#include "merge/write/selection.h"

#include <charconv>
#include <stdexcept>
#include <string>

#include "proto/text.h"

namespace libprof {
namespace {

template <typename Number>
bool ParseNumber(std::string_view text, Number& number) {
  while (text.starts_with(' ')) text.remove_prefix(1);
  while (text.ends_with(' ')) text.remove_suffix(1);
  const char* end = text.data() + text.size();
  const auto result = std::from_chars(text.data(), end, number);
  return result.ec == std::errc() && result.ptr == end;
}

bool ParseSeconds(std::string_view text, int64_t& ns) {
  constexpr double kMaxSeconds = 1e9;
  if (text.empty()) return true;
  double seconds = 0;
  if (!ParseNumber(text, seconds) || !(seconds >= 0 && seconds <= kMaxSeconds)) return false;
  ns = static_cast<int64_t>(seconds * 1e9);
  return true;
}

}  // namespace

void Selection::SetRanks(std::string_view list) {
  for (size_t at = 0; at <= list.size();) {
    const std::string_view range = list.substr(at, list.find(',', at) - at);
    const size_t dash = range.find('-');
    auto& [first, last] = ranks.emplace_back();
    if (!ParseNumber(range.substr(0, dash), first) ||
        !ParseNumber(dash == std::string_view::npos ? range : range.substr(dash + 1), last) ||
        last < first) {
      throw std::invalid_argument(ShellWord(list) + " is not a list of ranks such as 0-3,8");
    }
    at += range.size() + 1;
  }
}

void Selection::SetWindow(std::string_view window) {
  const size_t colon = window.find(':');
  if (colon == std::string_view::npos || !ParseSeconds(window.substr(0, colon), begin_ns) ||
      !ParseSeconds(window.substr(colon + 1), end_ns) || end_ns <= begin_ns) {
    throw std::invalid_argument(
        ShellWord(window) +
        " is not BEGIN:END in seconds from the start, such as 1.5:2, :2 or 1.5:");
  }
}

}  // namespace libprof
