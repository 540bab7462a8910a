#pragma once

#include <string>

namespace libprof {

// A sentence for each LIBPROF_ variable whose name or value is not known. Empty if there is none.
std::string SettingMistakes();

}  // namespace libprof
