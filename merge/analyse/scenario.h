#pragma once

#include <optional>
#include <string>
#include <vector>

#include "merge/model/diagnostic.h"

namespace libprof {

// What a user asks `prof whatif`. A name is that of an NVTX range, a kernel or a function.
struct Scenario {
  struct Speedup {
    std::string name;
    double factor = 1;
  };

  std::optional<std::string> balance;  // Empty for all the work.
  std::vector<Speedup> speedups;
  std::vector<uint32_t> like_the_others;  // The run's ranks.
  bool ideal_network = false;
  int64_t latency_ns = 0;

  // Those of the speed-ups, and then that of the balancing.
  std::vector<std::string> Names() const {
    std::vector<std::string> names;
    names.reserve(speedups.size() + 1);
    for (const Speedup& speedup : speedups) names.push_back(speedup.name);
    if (balance && !balance->empty()) names.push_back(*balance);
    return names;
  }
};

struct Prediction {
  int64_t measured_ns = 0;
  int64_t predicted_ns = 0;
  std::vector<Diagnostic> caveats;  // Why it is weak.
};
LIBPROF_PACK(Prediction, measured_ns, predicted_ns, caveats)

}  // namespace libprof
