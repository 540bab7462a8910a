// A master hands out tasks. One that does so on demand takes a message from whichever rank is
// ready, and answers that rank. One that does so in rounds is known by having no work of its own.
#pragma once

#include "merge/analyse/call_summary.h"
#include "merge/model/edges.h"
#include "merge/model/run.h"

namespace libprof {

// Counts how often one rank answers on demand.
class ReplyCounter {
 public:
  void Add(const Slice& slice, const Catalog& catalog) {
    for (const Operation& operation : slice.operations) {
      const Shape& shape = *operation.shape;
      if (shape.action == Action::kSend) {
        if (operation.stage != Operation::Stage::kCompleted && asker_ >= 0) NoteSend(shape.peer);
      } else if ((shape.action == Action::kReceive || shape.action == Action::kProbe) &&
                 operation.stage != Operation::Stage::kPosted && shape.peer != asker_) {
        const Role role = catalog.RoleAt(slice.shape().site);
        if ((shape.flags & kWildcard) == 0 && role != Role::kWaitAny && !IsPoll(role)) continue;
        asker_ = shape.peer;
        ++requests_;
      }
    }
  }

  bool AnswersOnDemand() const { return has_several_ && 10 * replies_ >= 7 * requests_; }

 private:
  void NoteSend(int32_t peer);

  int32_t asker_ = kNoPeer;  // That has had no answer yet.
  int32_t answered_ = kNoPeer;
  bool has_several_ = false;
  uint64_t requests_ = 0;
  uint64_t replies_ = 0;
};

struct RankRole {
  bool answers_on_demand = false;
  int64_t work_ns = 0;  // Outside MPI, and outside loops of polls.
  int64_t run_ns = 0;
};

// As indices into Run::ranks, which `roles` go by. There are none unless they are few, and nearly
// all messages are theirs.
std::vector<uint32_t> FindMasters(const Run& run, const std::vector<RankRole>& roles,
                                  const MessageTotals& messages);

}  // namespace libprof
