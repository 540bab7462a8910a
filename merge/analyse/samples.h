#pragma once

#include <bit>

#include "merge/analyse/dependencies.h"
#include "merge/analyse/profile.h"
#include "merge/symbols/sampled_frames.h"

namespace libprof {

inline bool IsOnCpu(ThreadState state) {
  return state == ThreadState::kRunning || state == ThreadState::kInKernel ||
         state == ThreadState::kGc;
}

// Where one stretch of code is now short and now long, the long passes often run other functions.
// So samples are kept apart by the length of their pass, to a factor of two.
inline uint8_t LengthClass(int64_t ns) {
  return static_cast<uint8_t>(
      std::bit_width(static_cast<uint64_t>(std::max<int64_t>(ns, 0)) >> 18));
}

// The samples outside MPI, added up. Stacks that differ only in their lines or their far callers
// are of one kind, so that each rank has few entries.
struct SampleTimes {
  struct Time {
    int64_t all_ns = 0;
    int64_t critical_ns = 0;
    uint64_t count = 0;
  };
  struct Place {
    uint32_t row = 0;  // The Profile's.
    uint8_t length_class = 0;
    uint32_t kind = 0;  // Of its stack.
    bool is_critical = false;
    bool is_shown = true;
  };
  // The row, the class, the kind and the file.
  using Key = std::tuple<uint32_t, uint8_t, uint32_t, uint32_t, ThreadState, ThreadRole>;

  std::map<Key, Time> times;
  std::map<uint32_t, int64_t> on_cpu_ns;  // By stack, of the ranks that are shown.

  void Add(const Place& place, const TrackSample& sample);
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
    bool is_truncated;  // Its stack lacks the outer frames, which would show a region.
    SampleTimes::Time time;
    uint8_t length_class;
    uint32_t queried;  // Bit n is set if the nth of the queried functions is on its stack.

    // Waiting for its own workers is a part of a rank's computing.
    bool WaitsForWorkers() const {
      return role != ThreadRole::kWorker && owner == CodeOwner::kOpenMp;
    }
  };

  static constexpr size_t kMaxQueried = 32;

  explicit Samples(SourceNames& names, std::vector<std::string> queried = {})
      : names_(names), queried_(std::move(queried)) {}

  // For SampleTimes: the kind of each of the Catalog's stacks.
  std::vector<uint32_t> KindsOfStacks();
  // `rows` gives each row's new number.
  void Take(SampleTimes times, const std::vector<uint32_t>& rows);

  // Of those that are on a CPU, since one that sleeps may stand for long.
  int64_t MeanWeightNs() const { return mean_weight_ns_; }
  const std::vector<Chain>& chains() const { return chains_; }
  const std::vector<Entry>& entries() const { return entries_; }
  // Of one of the Catalog's stacks.
  uint32_t ChainOf(uint32_t stack) const { return kinds_[kinds_of_stacks_[stack]].chain; }
  // The CPU time of each stack that has a chain.
  const std::map<uint32_t, int64_t>& by_stack() const { return by_stack_; }
  const std::string& FileName(uint32_t file) const { return names_.catalog().text(file); }

 private:
  struct Kind {
    uint32_t chain = kNoChain;
    CodeOwner owner = CodeOwner::kProgram;
    bool is_in_region = false;
    bool is_truncated = false;
    bool is_io = false;
    uint32_t queried = 0;

    auto Order() const {
      return std::tuple(chain, owner, is_in_region, is_truncated, is_io, queried);
    }
  };

  Kind KindOf(uint32_t stack);
  uint32_t QueriedIn(uint32_t stack);

  SourceNames& names_;
  const std::vector<std::string> queried_;
  int64_t mean_weight_ns_ = 0;
  std::vector<Chain> chains_;
  std::map<Chain, uint32_t> chain_ids_;
  std::vector<Kind> kinds_;
  std::vector<uint32_t> kinds_of_stacks_;
  std::vector<Entry> entries_;
  std::map<uint32_t, int64_t> by_stack_;
};

}  // namespace libprof
