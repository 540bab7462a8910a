// The forms of `prof runs`, `prof compare` and `prof scaling`.
#pragma once

#include "merge/history/comparison.h"
#include "merge/history/scaling.h"
#include "merge/history/views/document.h"

namespace libprof {

using Warnings = std::vector<std::string>;

Document ShowRuns(const std::vector<Record>& records);
Document ShowTags(const std::vector<Record>& records);
Document ShowTimings(const std::vector<Record>& records);
std::string JsonRuns(const std::vector<Record>& records, const Warnings& warnings);

Document ShowComparison(const Metric& metric, const std::vector<ComparedGroup>& compared_groups);
// `threshold` is that of a check, if there is one.
std::string JsonComparison(const Metric& metric, const std::vector<ComparedGroup>& compared_groups,
                           std::optional<double> threshold, const Warnings& warnings);

Document ShowTrends(const Metric& metric, const std::vector<Trend>& trends);
std::string JsonTrends(const Metric& metric, const std::vector<Trend>& trends,
                       const Warnings& warnings);

enum class Plotted : uint8_t { kValue, kSpeedup, kEfficiency };

// What the user chose of a scaling plot. The rest follows from the study.
struct PlotOptions {
  Plotted plotted = Plotted::kValue;
  std::string title;
  std::string x_label;
  std::string y_label;
  std::optional<bool> log_x;
  std::optional<bool> log_y;
};

std::string PlotScaling(const ScalingStudy& study, const std::vector<Curve>& curves,
                        const PlotOptions& options);
Document ShowScaling(const ScalingStudy& study, const std::vector<Curve>& curves,
                     const PlotOptions& options);
std::string CsvScaling(const ScalingStudy& study, const std::vector<Curve>& curves);
std::string JsonScaling(const ScalingStudy& study, const std::vector<Curve>& curves,
                        const Warnings& warnings);

// A row for each of the runs' timings, or for the one region. Repeats share a row.
std::string JhpCsv(const ScalingStudy& study, const std::vector<Record>& records);

// A Calibrax store: the files' texts by their paths in it.
std::map<std::filesystem::path, std::string> CalibraxStore(const std::vector<Record>& records);

}  // namespace libprof
