// A run's tags, as LIBPROF_TAGS has them: size=128,backend=NCCL. A backslash takes away the meaning
// of a comma or a backslash after it.
#pragma once

#include <map>
#include <optional>
#include <string>
#include <string_view>

namespace libprof {

using Tags = std::map<std::string, std::string>;

inline constexpr size_t kMaxTagsBytes = 2048;
inline constexpr size_t kMaxRunNameBytes = 256;

// One key=value, with no escapes. Nothing if it has no key.
std::optional<Tags::value_type> ParseTag(std::string_view text);

// Of two with one key, the later counts.
std::optional<Tags> ParseTags(std::string_view text);
std::string JoinTags(const Tags& tags);

}  // namespace libprof
