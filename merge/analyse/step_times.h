#pragma once

#include <map>

#include "merge/analyse/iteration_times.h"
#include "merge/model/diagnostic.h"
#include "merge/model/slices.h"

namespace libprof {

struct StepSpan {
  int64_t begin_ns = 0;
  int64_t end_ns = 0;
  int64_t mpi_ns = 0;
  bool drops_first = false;  // Of a last step: it shows that the first was the program's set-up.
  int64_t paused_ns = 0;

  int64_t Length() const { return end_ns - begin_ns - paused_ns; }
};

// Where the time of slow steps went, beyond the median's. The shares are of that time.
struct StepExtra {
  double mpi_share = 0;  // On the rank whose steps they are, waiting included.
  std::string function;  // Of the critical path's samples. Empty if none has much of it.
  double function_share = 0;
  std::optional<uint32_t> rank;  // If nearly all of that is on one.
};

// A program's steps, as one rank saw them. They count from 1.
struct Steps {
  struct Outlier {
    uint64_t step = 0;
    int64_t time_ns = 0;
    std::optional<StepExtra> extra;
  };

  Diagnostic unavailable;  // If not empty, why there are none.
  std::string range;       // Empty if they were found from the calls.
  uint32_t rank = 0;       // An index into Run::ranks.
  Spread times;
  int64_t first_ns = 0;
  int64_t median_ns = 0;
  int64_t slow_ns = 0;           // A longer step is slow.
  uint64_t warm_up = 0;          // How many at the start are slow,
  int64_t warm_up_extra_ns = 0;  // and how much longer they took than as many of the median.
  uint64_t outlier_count = 0;    // The same for the later ones.
  int64_t outlier_extra_ns = 0;
  uint64_t period = 0;  // Of the later ones, if they have one.
  StepExtra of_warm_up;
  StepExtra of_outliers;
  std::vector<Outlier> outliers;  // The longest few, longest first.
  std::vector<Spread> series;     // In order: one step each, or as many as keep the list short.
  std::map<uint32_t, Spread> compute;  // By rank: its time outside MPI in each of its own steps.
  std::map<uint32_t, IterationTimes> iterations;  // Likewise: their whole times.
  std::vector<NamedSpan> series_spans;            // When each of the series was.
};
LIBPROF_PACK(StepExtra, mpi_share, function, function_share, rank)
LIBPROF_PACK(Steps::Outlier, step, time_ns, extra)
LIBPROF_PACK(Steps, unavailable, range, rank, times, first_ns, median_ns, slow_ns, warm_up,
             warm_up_extra_ns, outlier_count, outlier_extra_ns, period, of_warm_up, of_outliers,
             outliers, series, compute, iterations, series_spans)

}  // namespace libprof
