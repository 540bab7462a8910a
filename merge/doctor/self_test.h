#pragma once

#include <vector>

#include "merge/doctor/finding.h"

namespace libprof::doctor {

// Profiles the workload, and holds its trace against the known answers. It needs a GPU.
std::vector<Finding> RunSelfTest();

}  // namespace libprof::doctor
