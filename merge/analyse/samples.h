#pragma once

#include "merge/analyse/dependencies.h"
#include "merge/analyse/profile.h"
#include "merge/symbols/sampled_frames.h"

namespace libprof {

inline bool IsOnCpu(ThreadState state) {
  return state == ThreadState::kRunning || state == ThreadState::kInKernel ||
         state == ThreadState::kGc;
}

// The samples outside MPI, added up. Stacks that differ only in their lines or their far callers
// are of one kind, so that each rank has few entries.
struct SampleTimes {
  struct Time {
    int64_t all_ns = 0;
    int64_t critical_ns = 0;
    uint64_t count = 0;
  };
  // The Profile's row, the kind of stack, and the file.
  using Key = std::tuple<uint32_t, uint32_t, uint32_t, ThreadState, ThreadRole>;

  std::map<Key, Time> times;
  std::map<uint32_t, int64_t> on_cpu_ns;  // By stack, of all ranks.

  void Add(uint32_t row, const TrackSample& sample, uint32_t kind, bool is_critical);
  // Of other ranks.
  void Merge(SampleTimes other);
};
LIBPROF_PACK(SampleTimes, times, on_cpu_ns)

// Where the samples between MPI calls fell. Only the leader has any.
class Samples {
 public:
  // A function and its nearest callers, innermost first. The C library and the like are not counted
  // apart from the function that called them.
  using Chain = std::vector<std::string>;
  static constexpr uint32_t kNoChain = ~uint32_t{0};

  struct Entry {
    uint32_t row;
    uint32_t chain;  // kNoChain if it has no stack, or is in a runtime.
    uint32_t file;
    ThreadState state;
    ThreadRole role;
    CodeOwner owner;    // kProgram, unless it waits or works in OpenMP's runtime or MPI's.
    bool is_in_region;  // Of OpenMP's.
    SampleTimes::Time time;
  };

  explicit Samples(SourceNames& names) : names_(names) {}

  // For SampleTimes: the kind of each of the Catalog's stacks.
  std::vector<uint32_t> KindsOfStacks();
  // `rows` gives each row's new number.
  void Take(SampleTimes times, const std::vector<uint32_t>& rows);

  uint64_t count() const { return count_; }
  // Of those that are on a CPU, since one that sleeps may stand for long.
  int64_t MeanWeightNs() const { return mean_weight_ns_; }
  const std::vector<Chain>& chains() const { return chains_; }
  const std::vector<Entry>& entries() const { return entries_; }
  // The CPU time of each stack that has a chain.
  const std::map<uint32_t, int64_t>& by_stack() const { return by_stack_; }
  const std::string& FileName(uint32_t file) const { return names_.catalog().text(file); }

 private:
  struct Kind {
    uint32_t chain = kNoChain;
    CodeOwner owner = CodeOwner::kProgram;
    bool is_in_region = false;
    bool is_io = false;

    auto Order() const { return std::tuple(chain, owner, is_in_region, is_io); }
  };

  Kind KindOf(uint32_t stack);

  SourceNames& names_;
  uint64_t count_ = 0;
  int64_t mean_weight_ns_ = 0;
  std::vector<Chain> chains_;
  std::map<Chain, uint32_t> chain_ids_;
  std::vector<Kind> kinds_;
  std::vector<uint32_t> kinds_of_stacks_;
  std::vector<Entry> entries_;
  std::map<uint32_t, int64_t> by_stack_;
};

}  // namespace libprof
