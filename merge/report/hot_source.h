// The hot lines and the findings' places in their code, read from the files as they are now.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "merge/analyse/analysis.h"

namespace libprof {

struct SourceListing {
  struct Line {
    uint32_t number = 0;
    std::optional<std::string> text;  // Nothing where the file does not have it.
    int64_t time_ns = 0;              // Sampled, on all ranks.
    std::vector<std::string> marks;   // What it is to the findings.
  };

  std::string file;
  std::string problem;  // Why some lines have no text, as a sentence.
  std::optional<int64_t> modified_unix_s;
  std::vector<Line> lines;  // Ascending, with gaps.
};

// The files of the findings come first, and then the hottest. Their size has a fixed bound.
std::vector<SourceListing> ListHotSource(const Analysis& analysis);

// Of which the lines' times are shares.
int64_t SampledCpuNs(const SampleSummary& samples);

}  // namespace libprof
