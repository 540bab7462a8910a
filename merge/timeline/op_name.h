#pragma once

#include <span>
#include <string>
#include <string_view>

namespace libprof {

// What XProf's op pages take for the op of work inside those ranges, of which the outermost is the
// first. It is "scope/scope/op:", from whose last part XProf takes the op's type.
std::string XprofOp(std::span<const std::string_view> ranges);

}  // namespace libprof
