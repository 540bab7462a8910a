#include <fmt/format.h>

#include <utility>

#include "merge/base/formatter.h"
#include "merge/report/diagnostics.h"
#include "merge/report/finding_formatter.h"
#include "merge/report/hot_source.h"
#include "merge/report/memory.h"
#include "merge/report/overview.h"
#include "merge/report/page_parts.h"
#include "merge/report/report.h"
#include "merge/report/report_json.h"

namespace libprof {
namespace {

// Together with the chart's size, these keep the page under 10 MB.
constexpr size_t kMaxEntries = 500;
constexpr size_t kMaxRanks = 4096;
constexpr size_t kMaxMatrixSide = 128;
constexpr size_t kMaxTextBytes = 600;
constexpr size_t kMaxFlameNodes = 4000;

std::string Base64(std::string_view bytes) {
  constexpr std::string_view kDigits =
      "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789+/";
  std::string text;
  uint32_t bits = 0;
  int held = 0;
  for (const char byte : bytes) {
    bits = bits << 8 | static_cast<uint8_t>(byte);
    for (held += 8; held >= 6; held -= 6) text += kDigits[bits >> (held - 6) & 63];
  }
  if (held != 0) text += kDigits[bits << (6 - held) & 63];
  return text;
}

// A cell is two bytes, low first.
Json ChartEntry(const TimeChart& chart) {
  std::string bytes;
  for (const uint16_t cell : chart.cells)
    bytes += {static_cast<char>(cell), static_cast<char>(cell >> 8)};
  return {{"begin_s", Seconds(chart.begin_ns)},
          {"bin_s", Seconds(chart.bin_ns)},
          {"bins", chart.bins},
          {"ranks_per_row", chart.ranks_per_row},
          {"cells", Base64(bytes)}};
}

// Neighbouring ranks share a row and a column where there are many.
Json MatrixEntry(const std::vector<Summary::Traffic>& matrix, uint32_t world_size) {
  int64_t size = world_size;
  for (const Summary::Traffic& cell : matrix)
    size = std::max({size, cell.from + int64_t{1}, cell.to + int64_t{1}});
  const int64_t group = (size - 1) / static_cast<int64_t>(kMaxMatrixSide) + 1;
  std::map<std::pair<int64_t, int64_t>, Tally> cells;
  for (const Summary::Traffic& cell : matrix) {
    Tally& own = cells[{cell.from / group, cell.to / group}];
    own.count += cell.count;
    own.bytes += cell.bytes;
  }
  return {{"ranks", size}, {"group", group}, {"cells", List(cells, [](const auto& cell) {
                                                return Json::array(
                                                    {cell.first.first, cell.first.second,
                                                     cell.second.count, cell.second.bytes});
                                              })}};
}

// Each node is its parent's index, its name, its time and whether it is an MPI function. Once there
// are too many, a path's time stays with as much of it as is there.
Json FlameEntry(const std::vector<PathTime>& paths) {
  struct Node {
    size_t parent;
    std::string name;
    bool is_call = false;
    int64_t time_ns = 0;
  };
  std::vector<Node> nodes{{0, "all ranks"}};
  std::map<std::pair<size_t, std::string>, size_t> children;
  for (const PathTime& path : paths) {
    size_t node = 0;
    AddTime(nodes[node].time_ns, path.time_ns);
    for (const std::string& frame : path.frames) {
      if (nodes.size() == kMaxFlameNodes && !children.contains({node, frame})) break;
      const auto [child, added] = children.try_emplace({node, frame}, nodes.size());
      if (added)
        nodes.push_back({node, Shortened(frame), path.is_call && &frame == &path.frames.back()});
      node = child->second;
      AddTime(nodes[node].time_ns, path.time_ns);
    }
  }
  return List(nodes, [](const Node& node) {
    return Json::array({node.parent, node.name, Seconds(node.time_ns), node.is_call});
  });
}

// As the names of the columns and then a row for each entry, which takes a third of the room.
Json Columns(const Json& entries, const std::vector<std::string>& keys) {
  Json rows = Json::array();
  for (const Json& entry : entries) {
    rows.push_back(List(keys, [&](const std::string& key) {
      return entry.value(Json::json_pointer("/" + key), Json());
    }));
  }
  return {{"keys", keys}, {"rows", std::move(rows)}};
}

// Cuts the texts and the lists, and says in `cut` that a list was.
void Trim(Json& value, size_t most, bool& cut) {
  if (value.is_string() && value.get_ref<std::string&>().size() > kMaxTextBytes) {
    value = value.get_ref<std::string&>().substr(0, kMaxTextBytes) + "...";
  }
  if (value.is_array() && value.size() > most) {
    value.erase(value.begin() + static_cast<ptrdiff_t>(most), value.end());
    cut = true;
  }
  if (!value.is_structured()) return;
  for (Json& inner : value) Trim(inner, most, cut);
}

Json MemoryEntry(const Run& run, const Memory& memory) {
  constexpr size_t kMaxFindings = 10;
  const std::string plot = PlotMemory(run, memory);
  if (plot.empty()) return {};
  Json findings = List(
      MemoryFindings(run, memory), [](const MemoryFinding& finding) { return finding.text; },
      kMaxFindings);
  for (const std::string& warning : Explain(memory.diagnostics))
    findings.push_back("Note that " + warning);
  return {{"plot", plot}, {"findings", findings}};
}

// Each line is its number, its text, its time and its marks.
Json HotSourceEntry(const Analysis& analysis) {
  const auto line = [](const SourceListing::Line& own) {
    return Json::array(
        {own.number, own.text ? Json(*own.text) : Json(), Seconds(own.time_ns), own.marks});
  };
  const auto file = [&](const SourceListing& own) {
    return Json{{"file", own.file},
                {"problem", own.problem},
                {"modified_unix_s", own.modified_unix_s ? Json(*own.modified_unix_s) : Json()},
                {"lines", List(own.lines, line)}};
  };
  return {{"sampled_s", Seconds(SampledCpuNs(analysis.samples))},
          {"files", List(ListHotSource(analysis), file)}};
}

// `entries` are those of the ranks that are shown.
void AddRankSplits(const Analysis& analysis, Json& entries) {
  size_t at = 0;
  for (const RankAnalysis& rank : analysis.ranks) {
    if (!rank.is_shown) continue;
    Json& entry = entries[at++];
    entry["collective_s"] = Seconds(rank.collective_ns);
    if (!analysis.waits_unavailable.empty()) continue;
    const int64_t inside_ns = rank.traced_ns - rank.outside_ns;
    const int64_t wait_ns = std::min(rank.main_wait_ns, inside_ns);
    entry["caused_s"] = Seconds(rank.caused_ns);
    entry["main"] = {{"outside_s", Seconds(rank.outside_ns)},
                     {"mpi_s", Seconds(inside_ns - wait_ns)},
                     {"wait_s", Seconds(wait_ns)}};
  }
}

Json Take(Json& object, const char* key) { return std::exchange(object[key], Json()); }

Json PageData(const Run& run, const Summary& summary, const Memory& memory,
              const std::vector<std::string>& warnings, bool with_source) {
  const Analysis& analysis = summary.analysis;
  Json report = ReportDocument(run, summary, warnings, kMaxEntries + 1);
  Json ranks = Take(report, "ranks");
  AddRankSplits(analysis, ranks);
  Json devices = report["gpu"].is_null() ? Json::array() : Take(report["gpu"], "devices");
  Json page{
      {"rank_numbers", List(run.ranks, [](const RankTrace& rank) { return rank.process.rank; })},
      {"time_parts", List(DivideTime(analysis),
                          [](const NamedTime& part) {
                            return Json{{"name", part.name}, {"time_s", Seconds(part.time_ns)}};
                          })},
      {"scope", ScopeText(run, analysis)},
      {"waits_unavailable",
       analysis.waits_unavailable.empty() ? Json() : Json(Explain(analysis.waits_unavailable))},
      {"source", with_source ? HotSourceEntry(analysis) : Json()},
      {"findings", Take(report, "findings")},
      {"notes", FindingNotes(run, analysis)},
      {"no_finding", NoFindingText(analysis)},
      {"series", Take(report["steps"], "series")},
      {"matrix", MatrixEntry(summary.messages.matrix, run.world_size)},
      {"memory", MemoryEntry(run, memory)},
      {"flame", FlameEntry(analysis.paths)},
      {"chart", analysis.chart ? ChartEntry(*analysis.chart) : Json()}};
  for (const char* key : {"paths", "clocks", "root_causes"}) report.erase(key);
  bool cut = false;
  Trim(report, kMaxEntries, cut);
  Trim(ranks, kMaxRanks, cut);
  Trim(devices, kMaxRanks, cut);
  page["report"] = std::move(report);
  page["cut"] = cut;
  page["ranks"] =
      Columns(ranks, {"rank", "host", "wall_s", "startup_s", "mpi_s", "compute_s", "wait_s",
                      "collective_s", "caused_s", "critical_s", "gpu_wait_s",
                      "step_compute/stddev_s", "main/outside_s", "main/mpi_s", "main/wait_s"});
  page["devices"] = Columns(devices, {"name", "host", "ranks", "compute_s", "communication_s",
                                      "copy_s", "idle_s", "overlap_s"});
  return page;
}

}  // namespace

std::string HtmlReport(const Run& run, const Summary& summary, const Memory& memory,
                       const std::vector<std::string>& warnings, bool with_source) {
  // With no '<' in it, no name can end the script or start a comment. The page sets all of it as
  // text.
  std::string data;
  for (const char letter : Dump(PageData(run, summary, memory, warnings, with_source), true)) {
    if (letter == '<') {
      data += "\\u003c";
    } else {
      data += letter;
    }
  }
  return fmt::format(R"(<!DOCTYPE html>
<html lang="en">
<head>
<meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<meta http-equiv="Content-Security-Policy" content="default-src 'none'; style-src 'unsafe-inline'; script-src 'unsafe-inline'; img-src data:">
<link rel="icon" href="data:,">
<title>libprof report</title>
<style>
{}</style>
</head>
<body>
<noscript>This report needs JavaScript. `prof report` prints it as text.</noscript>
<script type="application/json" id="data">{}</script>
<script>
"use strict";
{}</script>
</body>
</html>
)",
                     PageStyle(), data, PageScript());
}

}  // namespace libprof
