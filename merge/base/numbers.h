// Conversions that the analyses and the formatters share.
#pragma once

#include <cstdint>

namespace libprof {

inline double Seconds(double ns) { return ns / 1e9; }
inline double Seconds(int64_t ns) { return Seconds(static_cast<double>(ns)); }

// 0 where there is no whole.
inline double Ratio(int64_t part, int64_t whole) {
  return whole > 0 ? static_cast<double>(part) / static_cast<double>(whole) : 0;
}

}  // namespace libprof
