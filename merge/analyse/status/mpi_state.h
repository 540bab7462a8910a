// What one rank has sent, received and left open, by the end of its trace.
#pragma once

#include <limits>
#include <map>

#include "merge/analyse/status/operation.h"
#include "merge/model/edges.h"
#include "merge/model/run.h"
#include "merge/read/read_context.h"

namespace libprof {

struct MpiState {
  static constexpr int64_t kAlways = std::numeric_limits<int64_t>::min();

  // One side of a channel.
  struct Count {
    uint32_t next = 0;
    bool numbered = false;  // By the recorder, so that it includes what was in a gap.
    OpenOperation last;
  };

  // Polls that found nothing, with no other call between them.
  struct Polling {
    int64_t begin_ns = 0;
    uint64_t calls = 0;
    int64_t inside_ns = 0;
    bool tests = false;
    bool probes = false;
    bool other = false;
    std::set<uint64_t> tested;  // The ids of requests.
    bool may_test_any = false;
  };

  // One that has not ended.
  struct Thread {
    const ThreadTrace* trace = nullptr;
    std::optional<OpenOperation> open;
    Shape last;  // Of its last completed call. Site 0 if it has none.
    int64_t last_end_ns = 0;
    Polling polling;
  };

  struct Collectives {
    uint32_t next = 0;
    std::map<uint32_t, Shape> recent;  // By number.
  };

  int64_t whole_since_ns = kAlways;  // The end of its last gap.
  std::map<Channel, Count> sent;
  std::map<Channel, Count> received;
  std::map<uint64_t, OpenOperation> requests;   // The open ones, by id.
  std::map<uint32_t, Collectives> collectives;  // By communicator.
  std::set<uint32_t> freed_windows;
  std::vector<Thread> threads;

  // Whether nothing of the channel can be missing from `count`, which is null if it has none.
  bool IsExact(const Count* count) const {
    return whole_since_ns == kAlways ||
           (count != nullptr && count->numbered && count->last.begin_ns >= whole_since_ns);
  }
};

MpiState ReadMpiState(const RankTrace& rank, ReadContext& context);

}  // namespace libprof
