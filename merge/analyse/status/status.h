// What each rank is doing, or was when it stopped, and who waits for whom: what `prof status`
// shows.
#pragma once

#include "merge/analyse/liveness.h"
#include "merge/analyse/status/operation.h"
#include "merge/match/nccl_operation.h"
#include "merge/model/functions.h"
#include "merge/read/read_context.h"

namespace libprof {

struct ThreadStatus {
  enum class Place : uint8_t {
    kOutside,
    kInside,
    kPolling,
    kWorkingAndPolling,  // It computes between its polls, and so is not just waiting.
  };

  uint32_t thread = 0;
  Place place = Place::kOutside;
  OpenOperation call;  // That it is in, or else its last. Site 0 if it has made none.
  Role role = Role::kOther;
  int64_t for_ns = 0;
  // The requests of a wait, the halves of MPI_Sendrecv, or what a polling loop may be looking for.
  std::vector<OpenOperation> pending;
  bool has_unknown = false;  // It waits for something else too.
  bool is_superset = false;  // It may be waiting for only some of `pending`.

  bool Waits() const { return place == Place::kInside || place == Place::kPolling; }
};

// An NCCL operation that a rank has enqueued and others have not.
struct NcclWait {
  NcclOperation operation;
  int64_t for_ns = 0;
  uint32_t group = 0;  // An index into Status::nccl_absent.
};

// The first work on one of a rank's streams that had not ended.
struct GpuWait {
  UnfinishedWork work;
  int64_t for_ns = 0;  // Since it was launched, or since the work before it ended.
};

// A thread's latest sample.
struct ThreadStack {
  uint32_t thread = 0;  // As in MPI's calls. Those that make none follow.
  uint32_t os_thread = 0;
  ThreadState state = ThreadState::kUnknown;
  int64_t age_ns = 0;  // At the rank's last sign of life.
  uint32_t stack = 0;
  uint32_t name = 0;  // The Catalog's text: the file of its I/O, or else why it has no stack.
};

struct OpenRange {
  uint32_t name = 0;
  int64_t for_ns = 0;
};

struct RankStatus {
  uint32_t rank = 0;
  Liveness liveness;
  bool is_known = true;  // False if its buffers are missing.
  std::vector<ThreadStatus> threads;
  std::optional<NcclWait> nccl;
  std::vector<GpuWait> gpu;         // Longest first.
  std::vector<ThreadStack> stacks;  // By thread.
  uint32_t why_unsampled = 0;       // The Catalog's text, if the sampler said.
  std::vector<OpenRange> ranges;    // The oldest first.
  // Threads that have made no MPI call yet, and may.
  uint32_t unseen_threads = 0;
  bool may_have_callbacks = false;  // Which MPI_Finalize runs, and which may go on to call MPI.

  // What holds a stream up, unless a wait in NCCL says more.
  const GpuWait* LongGpuWait() const {
    return !nccl && !gpu.empty() && gpu.front().for_ns >= kLongWaitNs ? &gpu.front() : nullptr;
  }
};

// Its ranks are the run's, and ascending.
struct Diagnosis {
  // In the order shown.
  enum class Kind : uint8_t {
    kDeadlock,          // `ranks` wait for each other.
    kPossibleDeadlock,  // The same, unless something acts that is not known to be blocked.
    kStopped,           // `ranks` are stopped by a signal or a debugger.
    kOrder,             // `waiting` called `own` where `ranks` called `other`.
    kNearMiss,          // `waiting` wants `own`, and `ranks` sent `other`.
    kEnded,             // `ranks` have ended, or are in MPI_Finalize.
    kAbsent,            // `ranks` have not come to the collective `own`.
    kSlow,              // `ranks` are outside MPI.
  };

  Kind kind{};
  std::vector<uint32_t> ranks;
  std::vector<uint32_t> waiting;
  OpenOperation own;
  OpenOperation other;
  bool of_nccl = false;  // The operations are then those of the ranks' NcclWaits.
};

struct Status {
  struct Absent {
    std::vector<uint32_t> ranks;
    uint32_t unnamed = 0;  // Members that have made no operation by which to know them.
  };

  std::vector<RankStatus> ranks;  // As Run::ranks.
  std::vector<Absent> nccl_absent;
  std::vector<Diagnosis> findings;

  // The ranks of all deadlocks, ascending.
  std::vector<uint32_t> Deadlocked() const;
};

// Its sites and communicators are in the context's catalog.
Status FindStatus(const Run& run, ReadContext& context);

}  // namespace libprof
