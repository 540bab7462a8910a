// Formats numbers and lists as people read them.
#pragma once

#include <cstdint>
#include <span>
#include <string>
#include <string_view>

#include "merge/base/numbers.h"

namespace libprof {

std::string Count(uint64_t count);                         // 1,234,567
std::string Count(uint64_t count, std::string_view noun);  // 1 rank; 2 ranks
std::string Duration(int64_t ns);                          // 12.3 ms
std::string Size(uint64_t bytes);                          // 1.50 MiB
std::string Percent(int64_t part, int64_t whole);          // 12.5%, or - of nothing
std::string Share(int64_t part, int64_t whole);            // 13%, and no more than 100%

inline constexpr size_t kCellBytes = 72;
// Cut to fit a table's cell: the names of C++ functions run to thousands of characters.
std::string Shortened(const std::string& name);

// "0-2, 7", from ascending ranks. A long list is cut short, and says so.
std::string Ranges(std::span<const uint32_t> ranks);
// "rank 3" or "ranks 0-2, 7".
std::string Ranks(std::span<const uint32_t> ranks);

}  // namespace libprof
