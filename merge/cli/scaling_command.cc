// `prof scaling`.

#include <fmt/format.h>

#include "merge/base/error.h"
#include "merge/base/file.h"
#include "merge/base/formatter.h"
#include "merge/cli/archive.h"
#include "merge/cli/console.h"
#include "merge/cli/history_commands.h"
#include "merge/history/jhp_csv.h"

namespace libprof {
namespace {

namespace fs = std::filesystem;

// Of a CSV file's series.
std::string SourceName(const fs::path& path, const std::vector<std::string>& places) {
  const auto namesakes = std::ranges::count_if(
      places, [&](const fs::path& other) { return other.stem() == path.stem(); });
  return namesakes > 1 ? path : path.stem();
}

void WriteExport(const std::string& path, const std::string& text, std::string_view remedy) {
  if (path == "-") return PrintResult(text);
  WriteFile(path, text, remedy);
}

// Throws an Error if an output would replace an input.
void ProtectInputs(const ScalingOptions& options) {
  for (const std::string& output : {options.plot, options.html, options.csv, options.jhp_csv}) {
    for (const std::string& input : options.places) {
      if (std::error_code ignored;
          fs::is_regular_file(input) && fs::equivalent(input, output, ignored))
        throw Error(fmt::format("{} is an input too.\nWrite to another file.", Show(output)));
    }
  }
}

}  // namespace

int ScalingCommand(const ScalingOptions& options) {
  ProtectInputs(options);
  std::vector<std::string> folders = options.places;
  std::erase_if(folders, [](const std::string& place) { return fs::is_regular_file(place); });
  Archive archive(folders);
  std::vector<Record> records;
  if (!folders.empty() || options.places.empty()) records = archive.Named({}, {});
  for (const std::string& place : options.places) {
    if (fs::is_regular_file(place))
      std::ranges::move(ReadJhpCsv(place, SourceName(place, options.places), archive.warnings()),
                        std::back_inserter(records));
  }

  ScalingStudy study = options.study;
  PlotOptions drawing = options.drawing;
  if (study.metric.name == "speedup" || study.metric.name == "efficiency") {
    drawing.plotted = study.metric.name == "speedup" ? Plotted::kSpeedup : Plotted::kEfficiency;
    study.metric.name = "time";
  }
  records = archive.Usable(Filtered(std::move(records), options.where), study.metric);
  const std::vector<Curve> curves = FindCurves(study, records, archive.warnings());
  if (!options.plot.empty())
    WriteFile(options.plot, PlotScaling(study, curves, drawing), "Name another file with --plot.");
  if (!options.csv.empty())
    WriteExport(options.csv, CsvScaling(study, curves), "Name another file with --csv.");
  if (!options.jhp_csv.empty())
    WriteExport(options.jhp_csv, JhpCsv(study, records), "Name another file with --jhp-csv.");
  const Document document = ShowScaling(study, curves, drawing);
  if (!options.html.empty())
    WriteFile(options.html, document.Html(), "Name another file with --html.");
  if (options.csv != "-" && options.jhp_csv != "-")
    PrintResult(options.json ? JsonScaling(study, curves, archive.warnings()) : document.Text());
  return 0;
}

}  // namespace libprof
