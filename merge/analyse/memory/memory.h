// What `prof memory` shows. Sizes are in bytes, and ranks are indices into Run::ranks.
#pragma once

#include "merge/analyse/memory/device_memory.h"
#include "merge/analyse/memory/gpus.h"
#include "merge/analyse/memory/objects.h"
#include "merge/analyse/memory/rank_memory.h"
#include "merge/analyse/memory/spans.h"
#include "merge/match/sweep.h"

namespace libprof {

struct Memory {
  struct Host {
    std::string name;
    std::vector<uint32_t> ranks;
    uint64_t peak_sum = 0;  // The peaks need not have come together.
    double mean = 0;
    std::optional<double> bytes_per_s;
    double imbalance = 1;
    std::optional<Pressure> tightest;
  };
  // How the ranks' peaks differ, on their hosts or on their devices.
  struct Balance {
    std::vector<uint32_t> measured;  // Highest peak first.
    uint64_t median_peak = 0;
    std::optional<double> imbalance;  // The highest peak over the mean one.
    std::vector<uint32_t> heavy;      // Those that hold far more than the median.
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
  std::vector<Pile> piles;
  std::map<uint32_t, std::vector<Call>> last_calls;  // Of the ranks that ran out, in order.
  std::vector<SpanMemory> regions;
  std::vector<SpanMemory> steps;
  std::string steps_unavailable;
  std::vector<std::string> warnings;
};

// Makes a Memory. It must be shown the sweep that makes the Analysis.
class MemoryAnalyser final : public RunObserver {
 public:
  MemoryAnalyser(const Run& run, ReadContext& context, SourceNames& names);

  void OnEvent(uint32_t rank, const RunEvent& event) override;
  void OnMessage(const MessageEnd& /*send*/, const MessageEnd& /*receive*/) override {}
  void OnUnmatched(Side /*side*/, const MessageEnd& /*end*/) override {}

  Memory Finish(const Analysis& analysis);

 private:
  // The latest of a rank's calls, in a ring.
  struct RecentCalls {
    struct Call {
      uint32_t site = 0;
      int64_t begin_ns = 0;
      bool unfinished = false;
    };

    std::array<Call, 5> calls;
    uint64_t count = 0;
  };

  void MeasureRanks(const Analysis& analysis, Memory& memory);
  std::vector<Memory::Call> LastCalls(uint32_t rank);

  const Run& run_;
  ReadContext& context_;
  SourceNames& names_;
  PileFinder piles_;
  std::vector<RecentCalls> recent_;
};

}  // namespace libprof
