#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "merge/base/pack.h"

namespace libprof {

// Why a value is not known, or what the user should be warned of. The analyses return these, and
// report/diagnostics.cc has the sentences.
struct Diagnostic {
  enum class Code : uint8_t {
    kNone,
    kQuoted,  // The recorder, or the reader of a file, said `detail`.
    kNoCallsSeen,
    kOnlyKernels,
    kNoCudaInRun,
    kNoWorkTraced,
    kNoTimeOutsideMpi,
    kNothingRepeats,
    kNoCommunication,
    kJaxHidesCollectives,
    // Of gains: why there is none,
    kOutsideReplay,
    kExtraTimeUnseen,
    kNoFault,
    // and why one is weak.
    kDynamicSchedule,
    kUntracedRanks,
    kSharedCores,
    kSeveralCallers,
    kOneSided,
    kHostsHeldUp,
    kReplayedSample,
    kFewSamples,  // `count` of the function `detail`.
    kRanksAsIndependent,
    kOnlyKeptPart,
    // Of clocks.
    kRunsBackwards,  // `count` times, by up to `time_ns`.
    // From that of rank `count`.
    kClocksUnlinkedByMpi,
    kClocksUnlinkedByNccl,
    // Of memory.
    kRunTooShort,
    kTooFewReadings,
    kNoCudaInRank,
    kAllocationsOff,
    kAllocationsLeftOut,
    kGpuTraceHasGap,
    kPooled,     // By `detail`.
    kNvmlError,  // Number `count`.
    kGpuNotRead,
    kGpuReadingsDamaged,
    kLastReadingsLost,
    kReadingsDamaged,
    kGpuMemoryHasGap,
    kGpuMemoryLeftOut,
    kMappedMemoryUncounted,
    kChildrenUnread,
    kChildrenNotRecorded,
    kChildrenInRank,
    kPoolReadingsDamaged,
    kGrowsBesidePool,    // That of `detail`.
    kMemoryNotMeasured,  // Since `detail`.
  };

  Code code = Code::kNone;
  std::string detail;
  std::vector<uint32_t> ranks;  // The run's, ascending.
  uint64_t count = 0;
  int64_t time_ns = 0;

  // Empty for no text.
  static Diagnostic Quoted(const std::string& text) {
    return {text.empty() ? Code::kNone : Code::kQuoted, text};
  }
  bool empty() const { return code == Code::kNone; }
  bool operator==(const Diagnostic&) const = default;
};
LIBPROF_PACK(Diagnostic, code, detail, ranks, count, time_ns)

}  // namespace libprof
