#pragma once

#include "collector/module_table.h"
#include "proto/activities.h"

namespace libprof {

// Turns stacks into the texts of an ActivityShape. Those of one frame share a list of modules,
// which is stored again whenever it grows.
//
// Threads: one at a time.
class StackTexts {
 public:
  // Sets the shape's texts, which last until the next call. Returns `first` within its module.
  uint64_t Describe(uintptr_t first, std::span<const uintptr_t> callers, ActivityShape& shape);

 private:
  ModuleTable modules_;
  std::string module_list_;
  std::string stack_;
  uint64_t unloads_ = 0;
};

}  // namespace libprof
