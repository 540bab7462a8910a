// The XSpaces that a run's processes wrote themselves, as jax.profiler does.
#pragma once

#include "merge/model/run.h"
#include "proto/xplane.pb.h"

namespace libprof {

struct ForeignProfile {
  std::filesystem::path path;
  uint32_t rank = 0;  // An index into Run::ranks: its writer, or another on that host.
  bool rank_is_sure = false;
  uint64_t start_unix_ns = 0;  // What its times count from.
  int64_t length_ns = 0;

  // Throws an Error.
  xplane::XSpace Read() const;

  // One of its times on the run's clock.
  int64_t RunNs(const RankTrace& writer, int64_t ns) const;
  int64_t EndNs(const Run& run) const { return RunNs(run.ranks[rank], length_ns); }
};
LIBPROF_PACK(ForeignProfile, path, rank, rank_is_sure, start_unix_ns, length_ns)

// Searches files, and folders with all below them. Other launches' profiles are left out, with a
// warning; it throws an Error if that leaves none of a place.
std::vector<ForeignProfile> FindProfiles(const std::vector<std::string>& places, const Run& run,
                                         std::vector<std::string>& warnings);

}  // namespace libprof
