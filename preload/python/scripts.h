// The texts of the Python files under preload/, which the build compiles in.
#pragma once

namespace libprof::python {

extern const char* const kCommonScript;
extern const char* const kJaxScript;
extern const char* const kTorchScript;

}  // namespace libprof::python
