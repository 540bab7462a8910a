#pragma once

#include <span>
#include <vector>

#include "merge/align/fit.h"

namespace libprof {

// Guesses each domain's line from the fact that ranks leave a barrier at about the same time. Where
// one host always comes late to the collectives, the bounds are that far apart, and this is not.
class ExitSamples {
 public:
  // When a domain other than the first left a collective in which all wait for all.
  struct Exit {
    Moment own;
    int64_t first_domain_ns = 0;
  };

  explicit ExitSamples(size_t domains) : series_(domains) {}

  void Add(const Exit& exit);
  std::vector<Line> Guesses(const Span& span) const;

 private:
  struct Sample {
    double ns = 0;
    double behind_ns = 0;  // The first domain's.
  };
  // Every stride-th, so that they are few and cover the run.
  struct Series {
    std::vector<Sample> samples;
    uint64_t seen = 0;
    uint64_t stride = 1;
  };

  static Line Guess(const std::vector<Sample>& samples, const Span& span);

  std::vector<Series> series_;
};

}  // namespace libprof
