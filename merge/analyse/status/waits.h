#pragma once

#include "merge/analyse/status/collectives.h"
#include "merge/analyse/status/wait_graph.h"

namespace libprof {

// Whom each blocked thread and each NCCL operation waits for. Ranks are indices into Run::ranks.
struct Waits {
  struct Wait {
    Waiter waiter;
    bool is_long = false;
    // It may go on with no rank's help, or with that of one that we know nothing of.
    bool may_go_on = false;
    bool is_uncertain = false;  // Its message may be on its way.
    bool of_nccl = false;
  };

  std::vector<Target> targets;
  std::vector<OpenOperation> operations;  // As `targets`: one that waits for each.
  std::vector<Wait> waits;
};

// The operations in `status` must have their partners.
Waits FindWaits(const Run& run, const Status& status, const CollectiveOrder& order,
                const Catalog& catalog);

}  // namespace libprof
