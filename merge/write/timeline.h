// `prof merge`: a run as one XSpace.
#pragma once

#include <functional>

#include "merge/analyse/analyser.h"
#include "merge/read/foreign_profile.h"
#include "merge/read/run.h"
#include "merge/write/selection.h"

namespace libprof {

// XProf takes about 560 bytes of memory for each when it first opens them.
inline constexpr uint64_t kDefaultMaxEvents = 3'000'000;

struct TimelineOptions {
  Selection selection;
  AnalysisOptions analysis;
  uint64_t max_events = kDefaultMaxEvents;  // Of a file. Above that, short ones are folded.
  bool per_host = false;  // A file for each, named after it, beside where the one would be.
};

struct Timeline {
  uint64_t files = 0;
  uint64_t ranks = 0;
  uint64_t events = 0;
  uint64_t arrows = 0;  // Of messages.
  uint64_t devices = 0;
  uint64_t unmatched = 0;  // Ends of messages, in the whole run.
  std::vector<std::string> warnings;
};

// Where XProf, given `log_directory`, looks for the run's timeline.
std::filesystem::path TimelinePath(const std::filesystem::path& log_directory, const Run& run);

// Those that `per_host` has written beside `path`.
std::vector<std::filesystem::path> TimelinesOfHosts(const std::filesystem::path& path,
                                                    const Run& run);

// Replaces the file at `path` in one step, and removes what XProf has cached of it. `on_progress`
// gets the fraction done. Of a team, only the leader returns.
Timeline WriteTimeline(const Run& run, const std::vector<ForeignProfile>& profiles,
                       const TimelineOptions& options, const std::filesystem::path& path,
                       const std::function<void(double)>& on_progress);

}  // namespace libprof
