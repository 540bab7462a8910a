// The profiles that a run's processes wrote themselves, with jax.profiler or torch.profiler.
#pragma once

#include "merge/model/run.h"
#include "proto/xplane.pb.h"

namespace libprof {

struct ForeignProfile {
  enum class Kind : uint8_t { kXspace, kTorch };

  std::filesystem::path path;
  Kind kind = Kind::kXspace;
  uint32_t rank = 0;  // An index into Run::ranks: its writer, or another on that host.
  bool rank_is_sure = false;
  uint64_t start_unix_ns = 0;  // What its times count from.
  int64_t length_ns = 0;
  int64_t first_ns = 0;  // That time as a trace of PyTorch's has it.
  bool has_gpu = false;  // Likewise: whether it holds a GPU's events.

  // Of an XSpace. Throws an Error.
  xplane::XSpace Read() const;

  // For the names of its rows.
  std::string Writer(const RankTrace& writer) const;

  // One of its times on the run's clock.
  int64_t RunNs(const RankTrace& writer, int64_t ns) const;
  int64_t EndNs(const Run& run) const { return RunNs(run.ranks[rank], length_ns); }
};
LIBPROF_PACK(ForeignProfile, path, kind, rank, rank_is_sure, start_unix_ns, length_ns, first_ns,
             has_gpu)

// Searches files, and folders with all below them. Other launches' profiles are left out, with a
// warning; it throws an Error if that leaves none of a place.
std::vector<ForeignProfile> FindProfiles(const std::vector<std::string>& places, const Run& run,
                                         std::vector<std::string>& warnings);

}  // namespace libprof
