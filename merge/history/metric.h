// The one figure by which runs are compared. Less is better.
#pragma once

#include "merge/history/choose.h"

namespace libprof {

// Of repeats.
struct Estimate {
  size_t count = 0;
  double mean = 0;
  double stddev = 0;  // Of the sample. 0 for one value.
  double min = 0;
  double max = 0;

  static Estimate Of(const std::vector<double>& values);
};

struct Metric {
  std::string name = "time";
  std::string region;  // Empty: the whole run. "step" is also the step that was found.

  static std::vector<std::string> Names();

  bool IsBytes() const { return name.ends_with("memory"); }
  bool HasRegions() const;
  bool IsRunTime() const { return name == "time" && region.empty(); }
  std::string Title() const;

  const Timed* TimedIn(const Record& record) const;
  std::optional<double> Of(const Record& record) const;
  // Throws an Error that says why, if a run lacks it.
  Estimate Of(const Group& group) const;
  std::string WhyLacking(const Record& record) const;
};

// Of a key of Record::measures. Nothing unless all the runs have it.
std::optional<Estimate> EstimateOf(const Group& group, std::string_view key);
// Of the first run that gives a reason for lacking that key. Empty if none does.
std::string WhyUnknown(const Group& group, std::string_view key);
std::string WhyUnknown(const Group& before, const Group& after, std::string_view key);

// The groups' mean times at one place.
struct SitePair {
  SiteTime before;
  SiteTime after;  // Its part and text stand for both.
};
// Sites pair by their text or, if their lines have moved, by their order in a function. The code of
// what is a section on either side is one pair. What one side does not know is left out of both.
std::vector<SitePair> PairSites(const Group& before, const Group& after);

}  // namespace libprof
