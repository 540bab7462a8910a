#pragma once

#include <string_view>

namespace libprof {

// For a kernel outside NCCL that is known to move data between GPUs or to wait for another, the
// library that it is from. Empty for all else. `name` is demangled, and the result is a literal.
std::string_view CommunicationLibraryOf(std::string_view name);

}  // namespace libprof
