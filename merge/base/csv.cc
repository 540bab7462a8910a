#include "merge/base/csv.h"

#include <algorithm>
#include <stdexcept>

#include "proto/text.h"

namespace libprof {
namespace {

// Or would, but for the apostrophes that guard it.
bool StartsFormula(std::string_view text) {
  const size_t first = text.find_first_not_of("' ");
  return first != std::string_view::npos &&
         std::string_view("=+-@").find(text[first]) != std::string_view::npos;
}

class CsvParser {
 public:
  CsvParser(std::string_view text, char delimiter) : rest_(text), ends_{delimiter, '\r', '\n'} {}

  bool AtEnd() const { return rest_.empty(); }

  CsvRow Row() {
    CsvRow row{line_};
    do {
      row.cells.push_back(Cell());
    } while (Take(ends_[0]));
    Take('\r');
    Take('\n');
    ++line_;
    while (!row.cells.empty() && row.cells.back().empty()) row.cells.pop_back();
    return row;
  }

 private:
  bool Take(char letter) {
    if (!rest_.starts_with(letter)) return false;
    rest_.remove_prefix(1);
    return true;
  }

  std::string_view TakeUntil(size_t end) {
    const std::string_view taken = rest_.substr(0, end);
    rest_.remove_prefix(taken.size());
    return taken;
  }

  std::string Cell() {
    std::string cell;
    TakeUntil(rest_.find_first_not_of(' '));
    while (Take('"')) {
      cell += TakeUntil(rest_.find('"'));
      if (!Take('"'))
        throw std::invalid_argument("line " + std::to_string(line_) + ": a quote is not closed");
      if (rest_.starts_with('"')) cell += '"';
    }
    line_ += std::ranges::count(cell, '\n');
    const std::string_view bare = TakeUntil(rest_.find_first_of(ends_));
    cell += bare.substr(0, bare.find_last_not_of(" \t") + 1);
    return cell.starts_with('\'') && StartsFormula(cell) ? cell.substr(1) : cell;
  }

  std::string_view rest_;
  const std::string ends_;
  size_t line_ = 1;
};

}  // namespace

std::vector<CsvRow> ParseCsv(std::string_view text, char delimiter) {
  std::vector<CsvRow> rows;
  for (CsvParser parser(text, delimiter); !parser.AtEnd();) {
    if (CsvRow row = parser.Row(); !row.cells.empty()) rows.push_back(std::move(row));
  }
  return rows;
}

std::string CsvText(std::string_view text) {
  std::string cell = (StartsFormula(text) ? "'" : "") + Printable(text);
  if (cell.find_first_of(",;\"") == std::string::npos && !cell.starts_with(' ') &&
      !cell.ends_with(' '))
    return cell;
  std::string quoted = "\"";
  for (const char letter : cell) quoted.append(letter == '"' ? 2 : 1, letter);
  return quoted + '"';
}

}  // namespace libprof
