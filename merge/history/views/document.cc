#include "merge/history/views/document.h"

#include <fmt/format.h>

#include <algorithm>

#include "merge/report/chart.h"
#include "proto/text.h"

namespace libprof {
namespace {

constexpr std::string_view kDocumentStyle = R"(
body { color: #1c2430; font: 15px/1.45 system-ui, sans-serif; margin: 24px auto; max-width: 1180px; padding: 0 24px; }
h1 { font-size: 1.5rem; }
h2 { font-size: 1.2rem; margin: 28px 0 6px; }
p, td { overflow-wrap: anywhere; }
table { border-collapse: collapse; font-variant-numeric: tabular-nums; margin: 10px 0; }
th, td { border-bottom: 1px solid #dde2e9; padding: 3px 10px; text-align: left; }
.number { text-align: right; white-space: nowrap; }
)";

std::string EscapeMarkdown(std::string_view text) {
  std::string escaped;
  for (const char letter : Printable(text)) {
    const bool starts_block = escaped.empty() && (letter == '-' || letter == '+' || letter == '=');
    if (starts_block || std::string_view("\\`*_[]<>|#&~$@").find(letter) != std::string_view::npos)
      escaped += '\\';
    escaped += letter;
  }
  return escaped;
}

std::string MarkdownTable(const std::string& alignment, const std::vector<Row>& rows) {
  std::string table;
  for (const Row& row : rows) {
    for (const std::string& cell : row) table += "| " + EscapeMarkdown(" " + cell).substr(1) + " ";
    table += "|\n";
    if (&row != rows.data()) continue;
    for (const char side : alignment) table += side == '<' ? "|---" : "|--:";
    table += "|\n";
  }
  return table;
}

std::string HtmlTable(const std::string& alignment, const std::vector<Row>& rows) {
  std::string table = "<table>\n";
  for (const Row& row : rows) {
    table += "<tr>";
    for (size_t at = 0; at < row.size(); ++at) {
      table += fmt::format("<{0}{1}>{2}</{0}>", &row == rows.data() ? "th" : "td",
                           alignment[at] == '<' ? "" : R"( class="number")", Markup(row[at]));
    }
    table += "</tr>\n";
  }
  return table + "</table>\n";
}

}  // namespace

void Document::AddTable(std::string alignment, Row headings, std::vector<Row> rows) {
  if (rows.empty()) return;
  for (Row& row : rows) row.resize(headings.size());
  rows.insert(rows.begin(), std::move(headings));
  for (size_t at = alignment.size(); at-- > 0;) {
    if (!std::all_of(rows.begin() + 1, rows.end(), [&](const Row& row) { return row[at].empty(); }))
      continue;
    alignment.erase(at, 1);
    for (Row& row : rows) row.erase(row.begin() + static_cast<ptrdiff_t>(at));
  }
  blocks_.push_back({Kind::kTable, std::move(alignment), std::move(rows)});
}

std::string Document::Text() const {
  std::string text = Wrapped("", title_);
  Kind last = Kind::kHeading;
  for (const Block& block : blocks_) {
    if (block.kind == Kind::kSvg) continue;
    if (block.kind == Kind::kHeading || (last != Kind::kHeading && block.kind != last) ||
        last == Kind::kTable)
      text += "\n";
    last = block.kind;
    if (block.kind != Kind::kTable) {
      text += Wrapped(block.kind == Kind::kHeading ? "" : "  ", block.text);
      continue;
    }
    TextTable table(block.text, block.rows[0]);
    for (size_t at = 1; at < block.rows.size(); ++at) table.AddRow(block.rows[at]);
    text += table.Render();
  }
  return text;
}

std::string Document::Markdown() const {
  std::string text = "## " + EscapeMarkdown(title_) + "\n";
  for (const Block& block : blocks_) {
    if (block.kind == Kind::kTable) {
      text += "\n" + MarkdownTable(block.text, block.rows);
    } else if (block.kind != Kind::kSvg) {
      text += fmt::format("\n{}{}\n", block.kind == Kind::kHeading ? "### " : "",
                          EscapeMarkdown(block.text));
    }
  }
  return text;
}

std::string Document::Html() const {
  std::string body;
  for (const Block& block : blocks_) {
    if (block.kind == Kind::kTable) {
      body += HtmlTable(block.text, block.rows);
    } else if (block.kind == Kind::kSvg) {
      body += block.text;
    } else {
      body += fmt::format("<{0}>{1}</{0}>\n", block.kind == Kind::kHeading ? "h2" : "p",
                          Markup(block.text));
    }
  }
  return fmt::format(R"(<!DOCTYPE html>
<html lang="en">
<head>
<meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<meta http-equiv="Content-Security-Policy" content="default-src 'none'; style-src 'unsafe-inline'; img-src data:">
<link rel="icon" href="data:,">
<title>{0}</title>
<style>{1}</style>
</head>
<body>
<h1>{0}</h1>
{2}</body>
</html>
)",
                     Markup(title_), kDocumentStyle, body);
}

}  // namespace libprof
