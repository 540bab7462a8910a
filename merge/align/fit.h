// An offset and a drift for each domain.
#pragma once

#include <vector>

#include "merge/align/links.h"

namespace libprof {

// How much later a domain's scale should read.
struct Line {
  double offset_ns = 0;
  double drift = 0;

  double At(double ns) const { return offset_ns + drift * ns; }
};

// Clocks differ by parts in a million. Nothing is taken to drift by more than this.
inline constexpr double kMaxDrift = 0.1;

// Puts each domain midway between the bounds to it and those from it. Where they are far apart, or
// on one side only, it stays as near to its guess as they allow. The first domain keeps its guess.
std::vector<Line> FitLines(const Links& links, const std::vector<Line>& guesses, const Span& span);

}  // namespace libprof
