#include "preload/mpi/site_finder.h"

#include "proto/settings.h"

namespace libprof::mpi {

std::unique_ptr<SiteFinder> SiteFinder::Make() {
  // The first thread to ask is the one that has started MPI.
  static const Python* const python = Python::Find().release();
  static const uint32_t depth = ParseDepth(kStackDepthSetting.Checked()).value_or(1);
  const bool walks = depth > 1 && PathFinder::LoadUnwinder();
  if (!walks && python == nullptr) return nullptr;
  auto finder = std::make_unique<SiteFinder>();
  finder->python_ = python;
  finder->depth_ = depth;
  finder->walks_ = walks;
  return finder;
}

}  // namespace libprof::mpi
