#include "merge/report/text_table.h"

#include <fmt/format.h>
#include <utf8proc.h>

#include <algorithm>
#include <numeric>
#include <utility>

#include "proto/text.h"

namespace libprof {
namespace {

// In a terminal, where some characters take two columns and some none. The text must be Printable.
size_t DisplayWidth(const std::string& text) {
  const auto* bytes = reinterpret_cast<const uint8_t*>(text.data());
  std::vector<utf8proc_int32_t> characters(text.size());
  characters.resize(std::max<utf8proc_ssize_t>(
      utf8proc_decompose(bytes, std::ssize(text), characters.data(), std::ssize(characters), {}),
      0));
  return std::transform_reduce(characters.begin(), characters.end(), size_t{0}, std::plus(),
                               utf8proc_charwidth);
}

}  // namespace

TextTable::TextTable(std::string_view alignment, std::vector<std::string> headings)
    : alignment_(alignment) {
  AddRow(std::move(headings));
}

void TextTable::AddRow(std::vector<std::string> cells) {
  for (std::string& cell : cells) cell = Printable(cell);
  cells.resize(alignment_.size());
  rows_.push_back(std::move(cells));
}

std::string TextTable::Render() const {
  std::vector<size_t> widths(alignment_.size());
  for (const std::vector<std::string>& row : rows_) {
    for (size_t i = 0; i < row.size(); ++i) widths[i] = std::max(widths[i], DisplayWidth(row[i]));
  }
  std::string text;
  for (const std::vector<std::string>& row : rows_) {
    for (size_t i = 0; i < row.size(); ++i) {
      const std::string padding(widths[i] - DisplayWidth(row[i]), ' ');
      text += "  " + (alignment_[i] == '<' ? row[i] + padding : padding + row[i]);
    }
    text.erase(text.find_last_not_of(' ') + 1);
    text += '\n';
  }
  return text;
}

std::string Wrapped(const std::string& lead, const std::string& text) {
  constexpr size_t kLineWidth = 100;
  const std::string printable = Printable(text);
  std::string lines;
  for (std::string_view rest = printable; !rest.empty();) {
    size_t end = rest.size();
    if (lead.size() + end > kLineWidth) {
      end = rest.rfind(' ', kLineWidth - lead.size());
      // A rank stays beside its number, for those who search.
      if (end != std::string_view::npos && rest.substr(0, end).ends_with(" rank")) end -= 5;
      if (end == std::string_view::npos) end = std::min(rest.find(' '), rest.size());
    }
    lines += fmt::format("{}{}\n", lines.empty() ? lead : std::string(lead.size(), ' '),
                         rest.substr(0, end));
    rest.remove_prefix(std::min(rest.size(), end + 1));
  }
  return lines;
}

}  // namespace libprof
