#pragma once

#include "merge/align/bounds.h"
#include "merge/align/domains.h"
#include "merge/align/exits.h"
#include "merge/base/scratch_list.h"
#include "merge/exec/sharding.h"

namespace libprof {

// When data crossed between clocks, in ticks. One sweep collects it. Checking a correction of the
// clocks then reads only this, which is far less work than matching again.
class ClockEvidence {
 public:
  // How many domains the communication spans that a bound comes from.
  enum class Reach : uint8_t { kPair, kMany };

  // Sweeps the run, whose ranks must have their domains' scales.
  ClockEvidence(const Job& job, const std::vector<Domain>& domains);

  // The leader's, by the scales of the sweep.
  const ExitSamples& exits() const { return exits_; }

  // Gives `take` one shard's bounds by the domains' present scales, some at a time. A collective
  // gives a few for each domain, not one for each pair; if none of them runs backwards, no pair
  // does.
  void Read(uint32_t shard, const std::function<void(Reach, std::span<const Bound>)>& take) const;

 private:
  class Collector;

  struct Crossing {
    uint32_t from = 0;  // Domains.
    uint32_t to = 0;
    uint64_t sent_ticks = 0;
    uint64_t received_ticks = 0;
  };

  // A collective is its entries and then its exits, each in order of domain.
  struct CollectiveEvent {
    enum class Kind : uint8_t { kEntry, kExit, kLastExit };

    uint64_t ticks = 0;
    uint32_t domain = 0;
    Kind kind = Kind::kEntry;
  };

  struct Shard {
    ScratchList<Crossing> messages;
    ScratchList<CollectiveEvent> collectives;
  };

  const std::vector<Domain>& domains_;
  std::vector<Shard> shards_;
  ExitSamples exits_;
};

}  // namespace libprof
