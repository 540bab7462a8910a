#pragma once

#include "preload/mpi/python.h"

namespace libprof::mpi {

// Finds what the settings ask to know of where one thread's calls come from.
class SiteFinder {
 public:
  // Null if that is only the return address.
  static std::unique_ptr<SiteFinder> Make();

  // The return address itself, or a CallPath's token.
  uintptr_t Locate(uintptr_t return_address) noexcept {
    if (python_ != nullptr && python_->IsInMpi4py(return_address)) {
      return python_->Locate(return_address, depth_, paths_);
    }
    return walks_ ? paths_.Walk(return_address, depth_) : return_address;
  }

 private:
  const Python* python_ = nullptr;
  uint32_t depth_ = 1;
  bool walks_ = false;
  PathFinder paths_;
};

}  // namespace libprof::mpi
