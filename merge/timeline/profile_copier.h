#pragma once

#include "merge/model/selection.h"
#include "merge/timeline/foreign_profile.h"
#include "merge/timeline/sink.h"

namespace libprof {

// Copies other profiles into a timeline, on the run's clock. Their threads become rows of the
// host's plane, their devices keep planes of their own, and their HLO modules are pooled by name.
class ProfileCopier {
 public:
  ProfileCopier(TimelinePart& part, const Selection& selection, std::vector<std::string>& warnings)
      : part_(part), selection_(selection), warnings_(warnings) {}

  void Copy(const ForeignProfile& profile, const RankTrace& rank);

 private:
  void CopyModules(const xplane::XPlane& plane, const ForeignProfile& profile);
  void CopyLines(const xplane::XPlane& plane, TimelinePlane& target, const ForeignProfile& profile,
                 const RankTrace& rank);

  TimelinePart& part_;
  const Selection& selection_;
  std::vector<std::string>& warnings_;
  uint64_t copies_ = 0;
  TimelinePlane* modules_ = nullptr;
  std::map<std::string, uint64_t> module_hashes_;
};

}  // namespace libprof
