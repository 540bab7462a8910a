// The texts of the Python files under preload/, which the build compiles in.
#pragma once

namespace libprof::python {

// NOLINTBEGIN(readability-identifier-naming): they are constants, defined elsewhere.
extern const char* const kCommonScript;
extern const char* const kJaxScript;
extern const char* const kTorchScript;
// NOLINTEND(readability-identifier-naming)

}  // namespace libprof::python
