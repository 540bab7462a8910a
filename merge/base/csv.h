// CSV, as programs write it and as spreadsheets save it again.
#pragma once

#include <string>
#include <string_view>
#include <vector>

namespace libprof {

struct CsvRow {
  size_t line = 0;  // Where it begins, from 1.
  std::vector<std::string> cells;
};

// The rows that are not blank, less the blanks around cells and the empty cells at their ends.
// Throws std::invalid_argument, which names the line, for a quote that is not closed.
std::vector<CsvRow> ParseCsv(std::string_view text, char delimiter);

// A cell of text, which no spreadsheet takes for a formula. ParseCsv gives the text back.
std::string CsvText(std::string_view text);

}  // namespace libprof
