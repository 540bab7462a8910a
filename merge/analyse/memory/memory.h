// What `prof memory` shows. Sizes are in bytes, and ranks are indices into Run::ranks.
#pragma once

#include "merge/analyse/memory/device_memory.h"
#include "merge/analyse/memory/gpus.h"
#include "merge/analyse/memory/rank_memory.h"
#include "merge/analyse/memory/spans.h"
#include "merge/analyse/summary.h"

namespace libprof {

struct Memory {
  struct Host {
    std::string name;
    std::vector<uint32_t> ranks;
    uint64_t peak_sum = 0;  // With the ranks' children. The peaks need not have come together.
    double mean = 0;
    std::optional<double> bytes_per_s;
    double imbalance = 1;
    std::optional<Pressure> tightest;
  };
  // How the ranks' peaks differ, on their hosts with their children, or on their devices.
  struct Balance {
    std::vector<uint32_t> measured;  // Highest peak first.
    uint64_t median_peak = 0;
    std::optional<double> imbalance;  // The highest peak over the mean one.
    std::vector<uint32_t> heavy;      // Those that hold far more than the median.
  };
  struct NamedObjectLeak : ObjectLeak {
    std::string function;
    Source source;
  };

  struct Call {
    std::string function;
    Source source;
    int64_t begin_ns = 0;
    bool unfinished = false;
  };

  std::vector<RankMemory> ranks;
  std::vector<DeviceMemory> devices;  // By rank too.
  std::vector<Host> hosts;
  std::vector<GpuUse> gpus;
  Balance on_hosts;
  Balance on_devices;
  std::vector<uint32_t> crowded;   // Those that others keep pushing off their cores.
  std::vector<uint32_t> churning;  // Those that fault in far more than they ever hold.
  std::vector<NamedObjectLeak> object_leaks;
  std::map<uint32_t, std::vector<Call>> last_calls;  // Of the ranks that ran out, in order.
  std::vector<SpanMemory> regions;
  std::vector<SpanMemory> steps;
  Diagnostic steps_unavailable;
  std::vector<Diagnostic> diagnostics;
};

// On the leader's threads alone. It reads no MPI call: the summary has what it needs of those.
Memory AnalyseMemory(const Run& run, const Summary& summary, SourceNames& names,
                     Executor& executor);

// Only what the readings tell of the ranks, their pools and their hosts. It reads no event.
Memory AnalyseReadings(const Run& run, const Summary& summary, Executor& executor);

}  // namespace libprof
