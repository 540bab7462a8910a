// The forms of `prof whatif`.
#pragma once

#include "merge/analyse/scenario.h"

namespace libprof {

std::string WhatIfText(const Scenario& scenario, const Prediction& prediction);
// The prediction's doubts come first among its warnings.
std::string WhatIfJson(const Scenario& scenario, const Prediction& prediction,
                       const std::vector<std::string>& warnings);

}  // namespace libprof
