// `prof merge`: a run as one timeline, for XProf or Perfetto.
#pragma once

#include <functional>

#include "merge/api/session.h"
#include "merge/model/selection.h"
#include "merge/timeline/sink.h"

namespace libprof {

struct TimelineOptions {
  const TimelineFormat* format = &XprofFormat();
  Selection selection;
  AnalysisOptions analysis;
  // Of a file. Above that, short ones are folded. By default it is the format's.
  std::optional<uint64_t> max_events;
  bool per_host = false;  // A file for each, named after it, beside where the one would be.
  std::vector<std::string> other_profiles;  // Where to look for them.
};

struct Timeline {
  uint64_t files = 0;
  uint64_t ranks = 0;
  uint64_t events = 0;
  uint64_t arrows = 0;  // Of messages.
  uint64_t devices = 0;
  uint64_t profiles = 0;
  uint64_t unmatched = 0;  // Ends of messages, in the whole run.
  std::vector<std::string> warnings;
};

// Where XProf, given `log_directory`, looks for the run's timeline.
std::filesystem::path TimelinePath(const std::filesystem::path& log_directory, const Run& run);

// Those that `per_host` has written beside `path`.
std::vector<std::filesystem::path> TimelinesOfHosts(const std::filesystem::path& path,
                                                    const Run& run);

// Replaces the file at `path` in one step, and removes what XProf has cached of it. All processes
// take part, and only the leader's `path` and result count.
Timeline WriteTimeline(Session& session, const TimelineOptions& options,
                       const std::filesystem::path& path);

}  // namespace libprof
