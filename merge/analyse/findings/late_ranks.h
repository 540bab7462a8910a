#pragma once

#include "merge/analyse/findings/evidence.h"

namespace libprof {

// On waiting and imbalance, with their gains and in no order.
std::vector<Finding> FindLateRanks(const Evidence& evidence);

}  // namespace libprof
