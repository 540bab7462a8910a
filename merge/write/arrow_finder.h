#pragma once

#include "merge/match/sweep.h"
#include "merge/write/flow_table.h"
#include "merge/write/selection.h"

namespace libprof {

// Gives an arrow to each message that a timeline shows whole, and counts the calls that it shows.
class ArrowFinder final : public RunObserver {
 public:
  struct Found {
    std::vector<uint64_t> events;  // By rank.
    uint64_t arrows = 0;
    uint64_t unmatched = 0;  // Ends of messages, in the whole run.
    int64_t end_ns = 0;
  };

  // Past `max_arrows` it only counts. With `keeps`, they are held for Gather and not set in
  // `flows`.
  ArrowFinder(const Run& run, const Selection& selection, FlowTable& flows, uint64_t max_arrows,
              bool keeps)
      : run_(run),
        selection_(selection),
        flows_(flows),
        max_arrows_(max_arrows),
        keeps_(keeps),
        found_{std::vector<uint64_t>(run.ranks.size())} {}

  void OnEvent(uint32_t rank, const RunEvent& event) override;
  void OnMessage(const MessageEnd& send, const MessageEnd& receive) override;
  void OnUnmatched(Side /*side*/, const MessageEnd& /*end*/) override { ++found_.unmatched; }
  void Gather(Team& team) override;

  const Found& found() const { return found_; }
  bool HasAll() const { return found_.arrows <= max_arrows_; }

 private:
  struct Arrow {
    StepPlace from;
    StepPlace to;
    int64_t flight_ns = 0;
  };

  bool Shows(const MessageEnd& end) const;
  void Set(const Arrow& arrow);

  const Run& run_;
  const Selection& selection_;
  FlowTable& flows_;
  const uint64_t max_arrows_;
  const bool keeps_;
  Found found_;
  std::vector<Arrow> kept_;
};

}  // namespace libprof
