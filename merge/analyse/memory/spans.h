// Memory in each NVTX region and in each step, over all ranks.
#pragma once

#include "merge/analyse/memory/series.h"
#include "merge/analyse/step_times.h"
#include "merge/base/scratch_list.h"
#include "merge/model/catalog.h"

namespace libprof {

// Of the host, or of the device.
struct SpanLevels {
  std::optional<Level> peak;  // Nothing if no reading fell inside.
  uint32_t peak_rank = 0;     // An index into Run::ranks.
  std::optional<double> headroom;
  // Ranks are read at different moments. These stand in for a rank with no reading inside, so that
  // a short span's figures are of all ranks and not of those that happened to be read.
  std::optional<Level> interpolated_peak;
  std::optional<double> interpolated_headroom;
  bool has_reading = false;  // Of any rank.
  double time_ns = 0;        // These are summed over the ranks.
  double area = 0;
  double change = 0;
  double peaks = 0;
  uint32_t ranks = 0;

  double Mean() const { return time_ns > 0 ? area / time_ns : peak.value_or(Level{}).bytes; }
  double BytesPerSecond() const { return time_ns > 0 ? change * 1e9 / time_ns : 0; }
  double Imbalance() const { return peaks > 0 ? peak.value_or(Level{}).bytes * ranks / peaks : 1; }
};

struct SpanMemory {
  std::string name;         // Of a region.
  uint64_t first_step = 0;  // Or else the first of its `count` steps.
  uint64_t count = 0;
  SpanLevels host;
  SpanLevels device;
};

// One rank's bytes in use, and those that were still to be had.
struct RankSeries {
  Series host;
  Series host_headroom;
  Series device{/*is_exact=*/true};
  std::vector<Series> device_headrooms;
};

// One rank's.
struct RankSpans {
  std::map<uint32_t, SpanMemory> regions;  // By text.
  std::vector<SpanMemory> steps;           // As Steps::series.

  RankSpans(const RankSeries& series, const ScratchList<NamedSpan>& ranges, const Steps& all_steps);
};

class SpanMeter {
 public:
  explicit SpanMeter(const Steps& steps);

  void Add(uint32_t rank, const RankSpans& own);
  // The highest peak first.
  std::vector<SpanMemory> Regions(const Catalog& catalog) const;
  // In order: one step each, or as many as keep the list short.
  std::vector<SpanMemory> EachStep() const;

 private:
  std::map<uint32_t, SpanMemory> regions_;  // By text.
  std::vector<SpanMemory> steps_;
};

}  // namespace libprof
