#include "merge/base/csv.h"

#include <csv.h>

#include <algorithm>
#include <memory>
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

// Collects what libcsv finds.
struct CsvTable {
  static void OnCell(void* bytes, size_t size, void* table) {
    const std::string_view cell(static_cast<const char*>(bytes), size);
    static_cast<CsvTable*>(table)->row.cells.emplace_back(
        cell.substr(cell.starts_with('\'') && StartsFormula(cell) ? 1 : 0));
  }

  static void OnRow(int /*end*/, void* table) {
    auto& [rows, row, line] = *static_cast<CsvTable*>(table);
    while (!row.cells.empty() && row.cells.back().empty()) row.cells.pop_back();
    if (!row.cells.empty()) rows.push_back(std::move(row));
    row = {line + 1};
  }

  std::vector<CsvRow> rows;
  CsvRow row{1};
  size_t line = 0;  // That is being read.
};

}  // namespace

std::vector<CsvRow> ParseCsv(std::string_view text, char delimiter) {
  csv_parser parser{};
  csv_init(&parser, CSV_REPALL_NL);
  const std::unique_ptr<csv_parser, void (*)(csv_parser*)> owner(&parser, csv_free);
  csv_set_delim(&parser, static_cast<unsigned char>(delimiter));
  csv_set_blk_size(&parser, text.size() + 1);
  CsvTable table;
  // A line at a time, since the library does not count them.
  while (!text.empty()) {
    const size_t end = std::min(text.find_first_of("\r\n"), text.size());
    const std::string_view line =
        text.substr(0, end + (text.substr(end).starts_with("\r\n") ? 2 : 1));
    ++table.line;
    csv_parse(&parser, line.data(), line.size(), CsvTable::OnCell, CsvTable::OnRow, &table);
    text.remove_prefix(line.size());
  }
  csv_set_opts(&parser, CSV_STRICT | CSV_STRICT_FINI);
  if (csv_fini(&parser, CsvTable::OnCell, CsvTable::OnRow, &table) != 0)
    throw std::invalid_argument("line " + std::to_string(table.row.line) +
                                ": a quote is not closed");
  return std::move(table.rows);
}

std::string CsvText(std::string_view text) {
  std::string cell = (StartsFormula(text) ? "'" : "") + Printable(text);
  if (cell.find_first_of(",;\"") == std::string::npos && !cell.starts_with(' ') &&
      !cell.ends_with(' '))
    return cell;
  std::string quoted(csv_write(nullptr, 0, cell.data(), cell.size()), 0);
  csv_write(quoted.data(), quoted.size(), cell.data(), cell.size());
  return quoted;
}

}  // namespace libprof
