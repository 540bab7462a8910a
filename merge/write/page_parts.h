// The files of page/, which the build puts into the program.
#pragma once

namespace libprof {

extern const char* const kPageStyle;
extern const char* const kPageScript;

}  // namespace libprof
