// The forms of `prof report`.
#pragma once

#include <string>

#include "merge/analyse/summary.h"

namespace libprof {

std::string TextReport(const Run& run, const Summary& summary);
std::string JsonReport(const Run& run, const Summary& summary);

}  // namespace libprof
