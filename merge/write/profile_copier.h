#pragma once

#include "merge/read/foreign_profile.h"
#include "merge/write/rows.h"
#include "merge/write/selection.h"

namespace libprof {

// Copies other profiles into a timeline, on the run's clock. Their threads become rows of the
// host's plane, their devices keep planes of their own, and their HLO modules are pooled by name.
class ProfileCopier {
 public:
  ProfileCopier(XSpaceWriter& space, XPlaneWriter& host, DevicePlanes& devices,
                const Selection& selection, std::vector<std::string>& warnings)
      : space_(space), host_(host), devices_(devices), selection_(selection), warnings_(warnings) {}

  void Copy(const ForeignProfile& profile, const RankTrace& rank);

 private:
  void CopyModules(const xplane::XPlane& plane, const ForeignProfile& profile);
  void CopyLines(const xplane::XPlane& plane, XPlaneWriter& target, const ForeignProfile& profile,
                 const RankTrace& rank);

  XSpaceWriter& space_;
  XPlaneWriter& host_;
  DevicePlanes& devices_;
  const Selection& selection_;
  std::vector<std::string>& warnings_;
  uint64_t copies_ = 0;
  XPlaneWriter* modules_ = nullptr;
  std::map<std::string, uint64_t> module_hashes_;
  std::set<XId> module_ids_;
};

}  // namespace libprof
