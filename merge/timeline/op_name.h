#pragma once

#include <array>
#include <functional>
#include <span>
#include <string>
#include <string_view>

#include "merge/match/open_ranges.h"

namespace libprof {

// What XProf's op pages take for the op of work inside those ranges, of which the outermost is the
// first. It is "scope/scope/op:", from whose last part XProf takes the op's type.
std::string XprofOp(std::span<const std::string_view> ranges);

// The arguments, each a name and a text, that say in which ranges some GPU work was launched.
// `text_of` looks up a range's name.
std::array<std::pair<const char*, std::string>, 2> RangeArguments(
    std::span<const OpenRanges::Range> ranges,
    const std::function<std::string_view(uint32_t)>& text_of);

}  // namespace libprof
