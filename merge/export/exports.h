// A run in other tools' formats. Each replaces what is at `path` once the new one is whole, and
// throws an Error if it cannot.
#pragma once

#include "merge/write/timeline.h"

namespace libprof {

using Progress = std::function<void(double)>;

struct Exported {
  uint64_t events = 0;
  std::vector<std::string> warnings;
};

// What WriteTimeline would show, and folded likewise.
Timeline WritePerfetto(const Run& run, const std::vector<ForeignProfile>& profiles,
                       const TimelineOptions& options, const std::filesystem::path& path,
                       const Progress& on_progress);

// These hold every event of the selection. OTF2's path is a folder.
Exported WriteSqlite(const Run& run, const Selection& selection, const std::filesystem::path& path,
                     const Progress& on_progress);
Exported WriteOtf2(const Run& run, const Selection& selection, const std::filesystem::path& path,
                   const Progress& on_progress);

}  // namespace libprof
