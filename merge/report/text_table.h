#pragma once

#include <string>
#include <string_view>
#include <vector>

namespace libprof {

using Row = std::vector<std::string>;

// Columns for a terminal. Cells are made Printable.
class TextTable {
 public:
  // `alignment` has a '<' or a '>' for each heading.
  TextTable(std::string_view alignment, Row headings);

  void AddRow(Row cells);
  std::string Render() const;

 private:
  std::string_view alignment_;
  std::vector<Row> rows_;
};

// Printable lines. `lead` starts the first line, and the others are indented as far.
std::string Wrapped(const std::string& lead, const std::string& text);

}  // namespace libprof
