#pragma once

#include "merge/analyse/status/functions.h"
#include "merge/analyse/waits/lanes.h"
#include "merge/analyse/waits/wait_sorter.h"
#include "merge/base/scatter.h"
#include "merge/match/sweep.h"

namespace libprof {

// Finds the waiting in MPI's collectives, blocking or not. It holds those that some member has not
// completed, up to a limit; past that, and at the end, it goes by the members that it has.
class CollectiveWaits {
 public:
  CollectiveWaits(const Run& run, const Catalog& catalog, const Lanes& lanes, SiteRoles& roles,
                  WaitSorter& waits)
      : run_(run),
        catalog_(catalog),
        lanes_(lanes),
        roles_(roles),
        waits_(waits),
        posted_(run.ranks.size()) {}

  // From now on each collective is settled by one member.
  void Share(Courier& courier);

  // For each step of a collective.
  void OnStep(uint32_t rank, const RunEvent& event, const Step& step);
  void Finish() { CloseOlder(opened_); }

 private:
  // It means the same in every member of a team.
  struct Part {
    uint64_t key = 0;  // A hash of the communicator and the number.
    uint32_t group = 0;
    uint32_t members = 0;
    int64_t entry_ns = 0;
    uint32_t entry_lane = 0;
    bool needs_all = false;   // If any data moves,
    bool is_barrier = false;  // or even if none does.
    bool is_rooted = false;
    bool is_root = false;
    bool gives = false;
    bool gets = false;
    uint32_t lane = 0;  // That completed it, in `call`.
    CallSpan call;      // No site: it cannot wait.

    std::pair<int64_t, uint32_t> Entry() const { return {entry_ns, entry_lane}; }
  };
  struct Open {
    uint64_t age = 0;
    std::vector<Part> parts;
  };

  void Add(const Part& part);
  void CloseOlder(uint64_t age);
  void Close(std::vector<Part>& parts);
  void SettleRooted(const std::vector<Part>& parts);
  void SettleAll(const std::vector<Part>& parts);
  void AddWait(const Part& part, const Part& cause, uint32_t group);

  const Run& run_;
  const Catalog& catalog_;
  const Lanes& lanes_;
  SiteRoles& roles_;
  WaitSorter& waits_;
  const Team* team_ = &Team::Alone();
  Courier::Route<Part> route_;
  std::vector<tsl::robin_map<uint64_t, Part, Scatter>> posted_;  // By rank and request.
  tsl::robin_map<uint64_t, Open, Scatter> open_;
  std::vector<std::vector<Part>> spare_;  // Empty, with their memory.
  uint64_t opened_ = 0;
  size_t held_ = 0;
};

}  // namespace libprof
