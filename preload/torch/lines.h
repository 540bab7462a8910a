// The Python lines from which a program calls PyTorch.
#pragma once

#include <tsl/robin_map.h>

#include "collector/call_path.h"
#include "collector/python_frames.h"

namespace libprof::torch {

// Threads: each has its own. It needs no GIL, since only a thread itself changes its frames.
class LineFinder {
 public:
  // Once, before any is used. `package` is the folder of PyTorch's Python files.
  static void SetUp(std::string_view package);

  // The token of a CallPath that begins at the innermost frame outside PyTorch. With no such
  // frame it is `otherwise` or, if that is 0, begins at the innermost of all.
  uintptr_t Locate(uintptr_t otherwise);

 private:
  bool IsOfLibrary(const PythonFrames::Frame& frame);

  PathFinder paths_;
  tsl::robin_map<uint64_t, bool> of_library_;  // By the code's identity.
};

}  // namespace libprof::torch
