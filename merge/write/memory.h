// The forms of `prof memory`.
#pragma once

#include "merge/analyse/memory/memory.h"

namespace libprof {

struct MemoryFinding {
  std::string_view kind;
  std::vector<uint32_t> ranks;  // World ranks.
  std::string text;
};

// The gravest first.
std::vector<MemoryFinding> MemoryFindings(const Run& run, const Memory& memory);

// "the cgroup's limit", and as JSON has it.
std::string_view WordsFor(Pressure::Limit limit);
std::string_view NameOf(Pressure::Limit limit);

std::string TextMemory(const Run& run, const Memory& memory);
std::string JsonMemory(const Run& run, const Memory& memory,
                       const std::vector<std::string>& warnings);
// An SVG of resident memory and of CPU use over time. Some rank must have been measured.
std::string PlotMemory(const Run& run, const Memory& memory);

}  // namespace libprof
