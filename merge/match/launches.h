#pragma once

#include <deque>
#include <functional>
#include <unordered_map>

#include "merge/base/recent_map.h"
#include "merge/match/nccl_graphs.h"
#include "merge/match/open_ranges.h"
#include "merge/read/activity_reader.h"

namespace libprof {

// An activity with what caused it.
struct JoinedActivity : RunActivity {
  struct Call {
    uint64_t id = 0;
    uint32_t thread = 0;
    int64_t begin_ns = 0;
    int64_t end_ns = 0;
    OpenRanges::Path ranges;  // On its thread as it began, if it may launch work.
    uint32_t acting_thread = 0;
  };

  // The CUDA call that it came from, if that is in the trace.
  std::optional<Call> call;
  // Set on a call that may launch work, and on the first work that it launched.
  bool has_arrow = false;
  // Of a call: the thread that it was made for. On a GPU, autograd's own threads launch the
  // backward pass while the script's waits for them.
  uint32_t acting_thread = 0;
  bool is_nccl_kernel = false;
  bool communicates = false;              // It is a kernel of NCCL's, or another that is known to.
  std::vector<NcclOperation> operations;  // That an NCCL kernel ran.

  // Those that it was launched in, the outermost first.
  std::span<const OpenRanges::Range> Ranges() const {
    return call && call->ranges ? *call->ranges : std::span<const OpenRanges::Range>();
  }
};

// Streams one process's activities as ActivityReader does, joining GPU work to the calls that
// launched it, and NCCL's operations to their kernels. Work with no call is kept. It holds a fixed
// number of recent calls.
class LaunchJoiner {
 public:
  using Sink = std::function<void(const NcclOperation&)>;

  // `sink` gets every NCCL operation, in the order of the calls, once its kernel is known. That of
  // a graph's replay counts as called when its kernel began.
  LaunchJoiner(const RankTrace& rank, ReadContext& context, Sink sink = {});

  // False at the end.
  bool Next();
  const JoinedActivity& activity() const { return activity_; }

 private:
  struct KnownCall : JoinedActivity::Call {
    bool joined = false;
  };
  struct KernelCall {
    uint64_t id;
    uint64_t begin_ticks;
    uint64_t end_ticks;
  };
  struct Pending {
    NcclOperation operation;
    uint64_t launch = 0;  // 0 once it waits for nothing.
  };
  void ReadAhead();
  void NoteRange(const RunActivity& range);
  OpenRanges::Path RangesAt(uint32_t thread, uint32_t acting_thread, int64_t ns);
  bool NoteCall(const RunActivity& call, uint32_t acting_thread);
  void NoteLaunch(const RunActivity& launch);
  void NoteOperation(const RunActivity& operation);
  void Join();
  void TieOperations();
  void TieReplay();
  void ShareKernel();
  void PassOn(size_t keep);

  const RankTrace& rank_;
  const Catalog& catalog_;
  Sink sink_;
  NcclGraphs graphs_;
  ActivityReader reader_;
  // Read already, since a cause may carry a later time than its effect.
  struct Ahead {
    RunActivity activity;
    bool has_arrow;
    uint32_t acting_thread;
  };
  std::deque<Ahead> ahead_;
  JoinedActivity activity_;

  std::unordered_map<uint32_t, OpenRanges> ranges_;  // By thread.
  // The thread that began the latest backward pass, and when that pass ends.
  uint32_t backward_thread_ = 0;
  int64_t backward_end_ns_ = kLongAgoNs;
  RecentMap<KnownCall> launching_calls_;
  RecentMap<KnownCall> other_calls_;
  std::unordered_map<uint32_t, std::deque<KernelCall>> kernel_calls_;  // By thread.
  RecentMap<uint64_t> launch_of_call_;
  std::deque<Pending> pending_;
  uint64_t passed_on_ = 0;
  std::multimap<uint64_t, uint64_t> by_launch_;  // Numbers of pending operations.
};

}  // namespace libprof
