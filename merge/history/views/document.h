// Words, tables and charts, to be shown in a terminal, as Markdown or as a page.
#pragma once

#include "merge/report/text_table.h"

namespace libprof {

// All of its texts but the SVG stay text.
class Document {
 public:
  explicit Document(std::string title) : title_(std::move(title)) {}

  void AddHeading(std::string text) { blocks_.push_back({Kind::kHeading, std::move(text)}); }
  void AddParagraph(std::string text) { blocks_.push_back({Kind::kParagraph, std::move(text)}); }
  // Only a page shows it.
  void AddSvg(std::string svg) { blocks_.push_back({Kind::kSvg, std::move(svg)}); }
  // As TextTable. Columns that no row fills are left out, and so is a table with no rows.
  void AddTable(std::string alignment, Row headings, std::vector<Row> rows);

  std::string Text() const;
  std::string Markdown() const;
  std::string Html() const;

 private:
  enum class Kind : uint8_t { kHeading, kParagraph, kSvg, kTable };
  struct Block {
    Kind kind;
    std::string text;       // Of a table, its alignment.
    std::vector<Row> rows;  // The headings first.
  };

  std::string title_;
  std::vector<Block> blocks_;
};

}  // namespace libprof
