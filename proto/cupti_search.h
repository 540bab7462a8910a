// Where the library looks for CUPTI, which `prof doctor` shows too.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

namespace libprof {

// The releases whose records have been checked against those that we read.
inline constexpr int kOldestCuda = 12;
inline constexpr int kNewestCuda = 13;

// CUDA's major version for one of CUPTI's, or 0 if it is older than any that we read.
inline int CudaOfCupti(uint32_t version) {
  constexpr uint32_t kFirstOf12 = 18;
  constexpr uint32_t kPerMajor = 10'000;  // From CUDA 13.
  if (version >= kPerMajor) return static_cast<int>(version / kPerMajor);
  return version >= kFirstOf12 ? kOldestCuda : 0;
}

// Paths, and bare names for the loader, best first. None is newer than `driver_major`, which could
// not run it. `runtime` is the path of the libcudart that is loaded, if one is.
std::vector<std::string> CuptiCandidates(int driver_major, const std::string& runtime);

}  // namespace libprof
