#include "merge/history/jhp_csv.h"

#include <fmt/format.h>
#include <fmt/ranges.h>
#include <utf8proc.h>

#include <algorithm>
#include <cmath>

#include "merge/base/csv.h"
#include "merge/base/error.h"
#include "merge/base/file.h"
#include "merge/base/formatter.h"
#include "merge/history/choose.h"
#include "merge/read/compilations.h"

namespace libprof {
namespace {

constexpr uint64_t kMaxCsvBytes = uint64_t{16} << 20;
constexpr size_t kKeyColumns = 9;
constexpr size_t kNeededColumns = 15;  // A spreadsheet drops the sizes if they are empty.

std::string ReadText(const std::filesystem::path& path) {
  const std::string text = ReadFile(path, kMaxCsvBytes);
  if (utf8proc_decompose(reinterpret_cast<const uint8_t*>(text.data()), std::ssize(text), nullptr,
                         0, {}) < 0 ||
      text.find('\0') != std::string::npos)
    throw Error(
        Show(path) +
        " is not UTF-8 text.\nSave it as UTF-8: in a spreadsheet, choose the type \"CSV UTF-8\".");
  return text.substr(text.starts_with("\xef\xbb\xbf") ? 3 : 0);
}

// Decimal commas are common too, but fewer than the fields.
char DelimiterOf(std::string_view text) {
  const auto count = [&](char letter) { return std::ranges::count(text, letter); };
  const char other = count(';') > count('\t') ? ';' : '\t';
  return count(other) > count(',') / 2 ? other : ',';
}

std::string Folded(std::string text) {
  for (char& letter : text)
    letter =
        letter == ' ' ? '_' : static_cast<char>(std::tolower(static_cast<unsigned char>(letter)));
  return text;
}

bool IsAbsent(const std::string& cell) {
  constexpr auto kWords =
      std::to_array<std::string_view>({"", "-", "n/a", "#n/a", "na", "nan", "null", "none"});
  return std::ranges::count(kWords, Folded(cell)) != 0;
}

bool IsHeader(const CsvRow& row) {
  return std::ranges::count_if(row.cells, [](const std::string& cell) {
           return std::ranges::count(kJhpColumns, Folded(cell)) != 0;
         }) > 4;
}

// Nothing unless any marks between thousands are where they belong.
std::optional<double> ParseWithMark(std::string text, char decimal_mark) {
  for (const std::string_view space : {"\u00a0", "\u202f"}) {
    for (size_t at = 0; (at = text.find(space)) != std::string::npos;)
      text.replace(at, space.size(), " ");
  }
  const size_t mark = std::min(text.find(decimal_mark), text.size());
  std::string whole = text.substr(0, mark);
  const auto is_mark = [](char letter) {
    return std::string_view(".,' ").find(letter) != std::string_view::npos;
  };
  if (std::ranges::any_of(whole, is_mark)) {
    for (size_t left = 1; left <= whole.size(); ++left) {
      if (is_mark(whole[whole.size() - left]) != (left % 4 == 0)) return std::nullopt;
    }
    if (whole[0] == '0' || is_mark(whole[0])) return std::nullopt;
    std::erase_if(whole, is_mark);
  }
  return ParseReal(mark < text.size() ? whole + "." + text.substr(mark + 1) : whole);
}

class JhpReader {
 public:
  JhpReader(std::string source, const std::string& text) : source_(std::move(source)) {
    const char delimiter = DelimiterOf(text);
    rows_ = ParseCsv(text, delimiter);
    for (size_t at = 0; at < kJhpColumns.size(); ++at)
      columns_[std::string(kJhpColumns.at(at))] = at;
    // A title comes before the table, and has none of its numbers.
    rows_.erase(rows_.begin(), std::ranges::find_if(rows_, [](const CsvRow& row) {
                  return IsHeader(row) ||
                         std::ranges::count_if(row.cells, [](const std::string& cell) {
                           return ParseReal(cell).has_value();
                         }) > 2;
                }));
    if (rows_.empty()) throw std::invalid_argument("no line has the fields of a timing");
    ChooseDecimalMark();
  }

  std::vector<Record> Read(size_t& untimed, size_t& replaced) {
    std::map<std::vector<std::string>, Record> records;
    for (const CsvRow& row : rows_) {
      row_ = &row;
      if (IsHeader(row)) {
        ReadHeader();
      } else if (row.cells.size() > most_cells_ ||
                 row.cells.size() < std::min(kNeededColumns, most_cells_)) {
        Refuse(fmt::format("it has {}, where {} belong", Count(row.cells.size(), "field"),
                           kJhpColumns.size()));
      } else if (!Number("mean_time")) {
        ++untimed;
      } else {
        Record record = RecordOfRow();
        const std::vector key{JoinTags(record.tags), std::to_string(record.nodes)};
        if (!records.insert_or_assign(key, std::move(record)).second) ++replaced;
      }
    }
    std::vector<Record> list;
    list.reserve(records.size());
    for (auto& [key, record] : records) list.push_back(std::move(record));
    return list;
  }

 private:
  [[noreturn]] void Refuse(const std::string& cause) const {
    throw std::invalid_argument(fmt::format("line {}: {}", row_->line, cause));
  }

  // By the numbers that can be read in one way only.
  void ChooseDecimalMark() {
    for (const CsvRow& row : rows_) {
      for (size_t at = kKeyColumns; at < row.cells.size() && !decimal_mark_; ++at) {
        const bool with_point = ParseWithMark(row.cells[at], '.').has_value();
        if (with_point != ParseWithMark(row.cells[at], ',').has_value())
          decimal_mark_ = with_point ? '.' : ',';
      }
    }
    // Points alone are as the tool writes them.
    const auto has_comma = [](const std::string& cell) {
      return cell.find(',') != std::string::npos && ParseWithMark(cell, ',');
    };
    if (!decimal_mark_ && std::ranges::none_of(rows_, [&](const CsvRow& row) {
          return std::ranges::any_of(row.cells, has_comma);
        }))
      decimal_mark_ = '.';
  }

  void ReadHeader() {
    columns_.clear();
    most_cells_ = row_->cells.size();
    for (size_t at = 0; at < most_cells_; ++at) columns_.emplace(Folded(row_->cells[at]), at);
    if (columns_.contains("std_time")) columns_.emplace("std_div", columns_["std_time"]);
    for (size_t at = 0; at < kNeededColumns; ++at) {
      if (!columns_.contains(std::string(kJhpColumns.at(at))))
        Refuse(fmt::format("the header has no column {}", kJhpColumns.at(at)));
    }
  }

  std::string Text(const std::string& column) const {
    const auto place = columns_.find(column);
    return place != columns_.end() && place->second < row_->cells.size()
               ? row_->cells[place->second]
               : "";
  }

  std::optional<double> Number(const std::string& column) const {
    const std::string cell = Text(column);
    if (IsAbsent(cell)) return std::nullopt;
    const std::optional<double> number = ParseWithMark(cell, decimal_mark_.value_or('.'));
    const std::optional<double> other = ParseWithMark(cell, decimal_mark_ == ',' ? '.' : ',');
    const std::string what = fmt::format("{} is {}", column, ShellWord(Shortened(cell)));
    if (!decimal_mark_ && number != other)
      Refuse(what + ", and the file does not show which its decimal mark is");
    if (!number && other) Refuse(what + ", but other numbers have another decimal mark");
    if (!number || *number < 0) Refuse(what + ", which is not a number from 0 up");
    return number;
  }

  uint32_t Whole(const std::string& column) const {
    const double number = Number(column).value_or(0);
    if (number < 1 || number > 2e9 || number != std::floor(number))
      Refuse(fmt::format("{} is {}, which is not a whole number from 1 up", column,
                         ShellWord(Text(column))));
    return static_cast<uint32_t>(number);
  }

  Record RecordOfRow() const {
    if (Text("precision").empty() && Text("backend").empty())
      Refuse("it has no precision and no backend, like a row of totals");
    const uint64_t workers = uint64_t{Whole("px")} * Whole("py");
    if (workers > UINT32_MAX) Refuse("px times py is too large");
    Record record{.state = std::string(Record::kFinished),
                  .name = source_,
                  .tags = {{"function", Text("function")},
                           {"precision", Text("precision")},
                           {"backend", Text("backend")},
                           {"size", fmt::format("{}x{}x{}", Whole("x"), Whole("y"), Whole("z"))},
                           {"decomposition", fmt::format("{}x{}", Whole("px"), Whole("py"))}},
                  .ranks = static_cast<uint32_t>(workers),
                  .nodes = Whole("nodes"),
                  .gpus = static_cast<uint32_t>(workers),
                  .id = fmt::format("{}:{}", source_, row_->line),
                  .source = source_};
    const auto seconds = [&](const char* column) { return Number(column).value_or(NAN) / 1000; };
    const Timing timing{.first_s = seconds("jit_time"),
                        .min_s = seconds("min_time"),
                        .max_s = seconds("max_time"),
                        .mean_s = seconds("mean_time"),
                        .stddev_s = seconds("std_div"),
                        .last_s = seconds("last_time")};
    record.timings = {{std::string(Timed::kRun), "", timing, {0, timing}},
                      {std::string(Timed::kRegion), Text("function"), timing, {0, timing}}};
    for (size_t at = kNeededColumns; at < kJhpColumns.size(); ++at) {
      const std::optional<double> bytes = Number(std::string(kJhpColumns.at(at)));
      if (!bytes) continue;
      for (Timed& timed : record.timings)
        timed.compiled[kCompiledSizeNames.at(at - kNeededColumns)] = *bytes;
      for (const std::string_view key : {Record::kPeakResident, Record::kPeakDevice})
        record.measures[std::string(key)] += *bytes;
    }
    return record;
  }

  const std::string source_;
  std::vector<CsvRow> rows_;
  const CsvRow* row_ = nullptr;
  std::map<std::string, size_t> columns_;
  size_t most_cells_ = kJhpColumns.size() + 1;  // The tool also takes a column of flops.
  std::optional<char> decimal_mark_;
};

}  // namespace

std::vector<Record> ReadJhpCsv(const std::filesystem::path& path, const std::string& source,
                               std::vector<std::string>& warnings) {
  try {
    size_t untimed = 0;
    size_t replaced = 0;
    std::vector<Record> records = JhpReader(source, ReadText(path)).Read(untimed, replaced);
    if (replaced != 0)
      warnings.push_back(
          fmt::format("left out {} of {} whose first nine fields a later row has too.",
                      Count(replaced, "row"), Show(path)));
    if (untimed != 0)
      warnings.push_back(
          fmt::format("left out {} of {} with no mean_time.", Count(untimed, "row"), Show(path)));
    return records;
  } catch (const std::invalid_argument& error) {
    throw Error(fmt::format("{}: {}.\nGive it jax-hpc-profiler's columns: {}.", Show(path),
                            error.what(), fmt::join(kJhpColumns, ", ")));
  }
}

}  // namespace libprof
