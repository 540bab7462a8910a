#pragma once

#include <map>

#include "merge/analyse/laps.h"
#include "merge/model/diagnostic.h"
#include "merge/model/slices.h"

namespace libprof {

struct StepSpan {
  int64_t begin_ns = 0;
  int64_t end_ns = 0;
  int64_t mpi_ns = 0;
  bool voids_first = false;  // Of a last step: it shows that the first was the program's set-up.

  int64_t Length() const { return end_ns - begin_ns; }
};

// A program's steps, as one rank saw them. They count from 1.
struct Steps {
  struct Outlier {
    uint64_t step = 0;
    int64_t time_ns = 0;
  };

  Diagnostic unavailable;  // If not empty, why there are none.
  std::string range;       // Empty if they were found from the calls.
  uint32_t rank = 0;       // An index into Run::ranks.
  Spread times;
  int64_t first_ns = 0;
  int64_t median_ns = 0;
  uint64_t warm_up = 0;          // How many at the start are slow,
  int64_t warm_up_extra_ns = 0;  // and how much longer they took than as many of the median.
  uint64_t outlier_count = 0;    // The same for the later ones.
  int64_t outlier_extra_ns = 0;
  std::vector<Outlier> outliers;  // The longest few, longest first.
  std::vector<Spread> series;     // In order: one step each, or as many as keep the list short.
  std::map<uint32_t, Spread> compute;   // By rank: its time outside MPI in each of its own steps.
  std::map<uint32_t, Laps> laps;        // Likewise: their whole times.
  std::vector<NamedSpan> series_spans;  // When each of the series was.
};
LIBPROF_PACK(Steps, unavailable, range, rank, times, first_ns, median_ns, warm_up, warm_up_extra_ns,
             outlier_count, outlier_extra_ns, outliers, series, compute, laps, series_spans)

}  // namespace libprof
