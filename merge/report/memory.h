// The forms of `prof memory`.
#pragma once

#include "merge/analyse/memory/memory.h"

namespace libprof {

struct MemoryFinding {
  std::string_view kind;
  std::vector<uint32_t> ranks;  // World ranks.
  std::string text;
};

// The most severe first.
std::vector<MemoryFinding> MemoryFindings(const Run& run, const Memory& memory);

// For the text report, from AnalyseReadings: who ran out, and the leaks that are large enough to
// matter beside the time. Empty if there are none.
std::string MemorySection(const Run& run, const Memory& memory);

// Of the ranks that ran out of GPU memory, the one that the finding tells of.
uint32_t FirstToFail(const Memory& memory);

// "the cgroup's limit", and as JSON has it.
std::string_view TextFor(Pressure::Limit limit);
std::string_view NameOf(Pressure::Limit limit);

std::string_view NameOf(OutOfMemory finding);
// "node7 GPU-1a2b3c4d".
std::string ShortName(const GpuUse& gpu);
// "solver.cu:88 in grow, from main.cu:12 in main".
std::string SiteText(const std::vector<Source>& frames);

std::string TextMemory(const Run& run, const Memory& memory);
std::string JsonMemory(const Run& run, const Memory& memory,
                       const std::vector<std::string>& warnings);
// An SVG of memory and utilisation over time. Empty if nothing was measured.
std::string PlotMemory(const Run& run, const Memory& memory);

// Writes a ZIP archive of all those forms, and of what the job ran on, over `file`.
void BundleMemory(const Run& run, const Memory& memory, const std::vector<std::string>& warnings,
                  const std::filesystem::path& file);

}  // namespace libprof
