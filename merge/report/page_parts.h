// The files of page/, which the build puts into the program.
#pragma once

namespace libprof {

const char* PageStyle();
const char* PageScript();

}  // namespace libprof
