#pragma once

#include <vector>

#include "merge/doctor/finding.h"

namespace libprof::doctor {

struct Inventory {
  std::vector<Finding> findings;
  bool has_gpu = false;
};

// What libprof needs and can use on this machine, in this environment.
Inventory TakeInventory();

}  // namespace libprof::doctor
