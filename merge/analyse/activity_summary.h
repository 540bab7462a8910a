// The totals of a run's NVTX ranges, GPU work and NCCL operations.
#pragma once

#include "merge/analyse/tally.h"
#include "merge/model/diagnostic.h"
#include "proto/activities.h"

namespace libprof {

// Where a GPU's time went, from the begin of its first work to the end of its last. Each moment
// counts once, for the first of these that holds.
struct DeviceTime {
  // By what the thread that launched the next work was doing.
  struct Idle {
    int64_t queued_ns = 0;  // It had launched it, and the work waited for an event or its turn.
    int64_t launch_ns = 0;  // It was in the call that launched it.
    int64_t mpi_ns = 0;
    int64_t cuda_ns = 0;          // In other CUDA calls.
    int64_t host_ns = 0;          // In the program's own code.
    int64_t host_or_cuda_ns = 0;  // In either, where only launches are traced.
    int64_t unknown_ns = 0;

    int64_t Total() const {
      return queued_ns + launch_ns + mpi_ns + cuda_ns + host_ns + host_or_cuda_ns + unknown_ns;
    }
  };

  int64_t compute_ns = 0;
  int64_t nccl_ns = 0;
  int64_t other_communication_ns = 0;  // The kernels of other libraries.
  int64_t copy_ns = 0;                 // Copies and memsets.
  Idle idle;
  int64_t overlap_ns = 0;  // The part of compute_ns in which NCCL's kernels ran too.

  int64_t CommunicationNs() const { return nccl_ns + other_communication_ns; }
  int64_t Span() const { return compute_ns + CommunicationNs() + copy_ns + idle.Total(); }
};

struct NcclSummary {
  // Of one function on one number of ranks, with sizes within a power of two. Sizes and bandwidths
  // are defined as in nccl-tests.
  struct Row {
    NcclFunction function = NcclFunction::kOther;  // kSend stands for a message.
    uint32_t members = 0;                          // 0 if it is not known.
    uint64_t min_bytes = ~uint64_t{0};
    uint64_t max_bytes = 0;
    Tally all;    // With no time.
    Tally timed;  // Those with a kernel. The time is from when the last member had arrived.
    std::optional<double> algorithm_bytes_per_s;
    std::optional<double> bus_bytes_per_s;

    std::string_view Name() const {
      return function == NcclFunction::kSend ? "SendRecv"
                                             : kNcclFunctionNames.at(static_cast<size_t>(function));
    }
  };
  struct Latecomer {
    uint32_t rank = 0;
    uint64_t count = 0;
    std::optional<int64_t> waited_ns;  // By the others' kernels, where there are any.
  };

  uint64_t matched = 0;               // Collectives and messages of which no part is missing.
  uint64_t unmatched = 0;             // The rest.
  uint64_t without_kernel = 0;        // Of the ranks' parts in both.
  std::vector<Row> rows;              // Longest first.
  std::vector<Latecomer> latecomers;  // Likewise.
};
LIBPROF_PACK(NcclSummary, matched, unmatched, without_kernel, rows, latecomers)

// Lists are sorted, longest first.
struct GpuSummary {
  struct Named : Tally {
    std::string name;
    std::string library;  // Of a kernel that communicates.

    LIBPROF_PACK_WITH_BASE(Tally, name, library)
  };
  // The work that was launched inside a range.
  struct InRange : Tally {
    std::string name;
    std::string domain;
    int64_t self_ns = 0;  // Where that was the innermost one.

    LIBPROF_PACK_WITH_BASE(Tally, name, domain, self_ns)
  };
  struct Copies : Tally {
    Direction direction = Direction::kUnknown;
    bool pageable = false;
  };

  // A time in which a rank's CUDA was not traced.
  struct Gap {
    uint32_t rank = 0;
    int64_t begin_ns = 0;
    std::optional<int64_t> end_ns;  // Nothing if it lasts to the end.
    std::string reason;
    bool is_pause = false;
  };
  static constexpr size_t kMaxEndedGaps = 100;  // Of each rank.

  std::vector<Named> kernels;
  std::vector<InRange> ranges;
  std::vector<Copies> copies;
  std::vector<Named> calls;  // Of the runtime and the driver.
  Tally memsets;
  Tally graphs;            // Those traced whole.
  Tally synchronisations;  // The calls that wait.
  Tally allocations;
  Tally releases;
  Tally pool_operations;
  uint64_t without_launch = 0;  // Work whose call is not in the trace.
  uint64_t dropped = 0;
  uint64_t untimed = 0;
  bool kernels_only = false;  // On some rank.
  std::vector<Gap> gaps;      // By rank, and then by time.
  uint64_t gap_count = 0;
  std::vector<std::optional<DeviceTime>> devices;  // As Run::devices. Nothing for one with no work.

  // The part of the time of NCCL's kernels in which others ran too. Nothing if there were none.
  std::optional<double> Overlap() const {
    double hidden = 0;
    double exposed = 0;
    for (const std::optional<DeviceTime>& device : devices) {
      if (!device) continue;
      hidden += static_cast<double>(device->overlap_ns);
      exposed += static_cast<double>(device->nccl_ns);
    }
    return hidden + exposed > 0 ? std::optional(hidden / (hidden + exposed)) : std::nullopt;
  }
};

struct ActivitySummary {
  struct Region : Tally {
    std::string name;
    std::string domain;
    uint64_t unfinished = 0;

    LIBPROF_PACK_WITH_BASE(Tally, name, domain, unfinished)
  };

  std::vector<Region> regions;  // Longest first.
  std::vector<Region> marks;    // Commonest first.
  std::optional<GpuSummary> gpu;
  Diagnostic gpu_unavailable;
  std::optional<NcclSummary> nccl;
  std::vector<std::optional<int64_t>> spans_ns;  // From each rank's first activity to its last.

  bool HasAny() const { return !regions.empty() || !marks.empty() || gpu || nccl; }
};
LIBPROF_PACK(GpuSummary::Gap, rank, begin_ns, end_ns, reason, is_pause)
LIBPROF_PACK(GpuSummary, kernels, ranges, copies, calls, memsets, graphs, synchronisations,
             allocations, releases, pool_operations, without_launch, dropped, untimed, kernels_only,
             gaps, gap_count, devices)
LIBPROF_PACK(ActivitySummary, regions, marks, gpu, gpu_unavailable, nccl, spans_ns)

}  // namespace libprof
