#pragma once

#include "merge/analyse/last_seen.h"
#include "merge/analyse/traffic.h"
#include "merge/analyse/waits/dependencies.h"

namespace libprof {

// One rank's calls from one of the Catalog's sites.
struct SiteTotal : Tally {
  uint32_t site = 0;
  // Polls and calls that were dropped have no time of their own.
  int64_t shortest_ns = kNeverNs;
  int64_t longest_ns = -1;
};

struct MessageTotals {
  struct Traffic {
    int32_t from = 0;
    int32_t to = 0;
    uint64_t count = 0;
    uint64_t bytes = 0;
  };

  uint64_t matched = 0;
  uint64_t unmatched_sends = 0;
  uint64_t unmatched_receives = 0;
  uint64_t backwards = 0;       // Matched, and received before they were sent.
  std::vector<Traffic> matrix;  // By sender, then receiver.
};

// Goes through a run's MPI calls and messages once, for their totals and their waiting. A team
// shares that by ranks, and the results do not depend on its size.
class FirstPass final : private RunObserver {
 public:
  // `also`, if there is one, sees every event and message on the way.
  FirstPass(const Run& run, ReadContext& context, Dependencies& found, RunObserver* also);

  // It ends by disbanding the team.
  void Go(Team& team);

  // In the order in which the rank first called from them.
  const std::vector<SiteTotal>& SitesOf(uint32_t rank) const { return ranks_[rank].sites; }
  MessageTotals Messages() const;
  DataMoved Data() const { return traffic_.Finish(); }
  const LastSeen& last_seen() const { return last_seen_; }
  // Still to be shown the activities.
  DependencyFinder& dependencies() { return dependencies_; }

 private:
  struct Rank {
    std::vector<SiteTotal> sites;
    tsl::robin_map<uint32_t, uint32_t> places;  // Of those, by site.
  };

  void OnEvent(uint32_t rank, const RunEvent& event) override;
  void OnMessage(const MessageEnd& send, const MessageEnd& receive) override;
  void OnUnmatched(Side side, const MessageEnd& end) override;
  void Gather(Team& team) override;

  SiteTotal& TotalOf(uint32_t rank, uint32_t site);
  void AddTraffic(const MessageTotals::Traffic& traffic);
  void AddDropped(uint32_t rank, const Dropped& dropped);

  const Run& run_;
  ReadContext& context_;
  Lanes& lanes_;
  RunObserver* also_;
  DependencyFinder dependencies_;
  std::vector<Rank> ranks_;
  TrafficCounter traffic_;
  LastSeen last_seen_;
  MessageTotals messages_;  // Less the matrix.
  tsl::robin_map<uint64_t, MessageTotals::Traffic, Scatter> matrix_;
};

}  // namespace libprof
