// The affine correction of the clocks: an offset and a drift for each domain.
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

// Finds the line for each domain with which no message arrives before it was sent, as far as a line
// can do that. It assumes that the fastest messages take about equally long in both directions.
//
// Messages to a domain limit its line from below, and messages from it limit the line from above.
// The line is put midway between those limits. Where they are far apart, or on one side only, the
// line stays as near to its guess as they allow. The first domain keeps its guess.
//
// Domains are placed one at a time, along the links with the shortest round trips. All are then
// placed again, against all their neighbours, until none moves.
std::vector<Line> FitLines(const Links& links, const std::vector<Line>& guesses, const Span& span);

}  // namespace libprof
