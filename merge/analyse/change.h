// A change to a program, as a replay takes it, and what comes of it.
#pragma once

#include <functional>

#include "merge/analyse/samples.h"

namespace libprof {

// Which part of each stretch of time a change is about, from 0 to 1.
struct Shares {
  std::vector<double> by_row;  // Of the Profile.
  // Where the samples tell, this is closer: by row and LengthClass.
  std::map<std::pair<uint32_t, uint8_t>, double> by_length;
  // If not empty: only what lies in these, by rank, or was launched in them.
  std::vector<Intervals> ranges;

  static Shares OfRows(const Profile& profile,
                       const std::function<double(const Profile::Row&)>& share);
  // The program's code and its kernels, but not NCCL's.
  static Shares OfWork(const Profile& profile);
  static Shares OfSamples(const Profile& profile, const Samples& samples,
                          const std::function<bool(const Samples::Entry&)>& is_of);
};

struct Change {
  struct Edit {
    enum class Kind : uint8_t {
      kScale,       // It takes `factor` times as long.
      kBalance,     // Each rank gets the mean rank's amount of it.
      kLikeOthers,  // `ranks` get the amount of the median of the others.
      kEven,        // As kBalance, and each pass of a stretch takes as long as the next.
    };

    Kind kind = Kind::kScale;
    Shares shares;
    double factor = 0;
    bool by_section = true;       // Otherwise ranks are compared by all of it together.
    std::vector<uint32_t> ranks;  // Ascending.
  };

  std::vector<Edit> edits;  // In turn.
  int64_t latency_ns = 0;   // Added to each message.
  bool awaits_messages = true;
  bool awaits_gpus = true;
};

// How much shorter the run would be. It is below 0 if it would be longer, and nothing if the change
// lies wholly outside what is replayed.
using Predict = std::function<std::optional<int64_t>(const Change&)>;

}  // namespace libprof
