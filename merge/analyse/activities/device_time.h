#pragma once

#include "merge/analyse/activities/host_time.h"
#include "merge/analyse/activity_summary.h"
#include "merge/analyse/scope.h"
#include "merge/match/launches.h"

namespace libprof {

// Splits the time of the devices that some ranks share.
class DeviceSweep {
 public:
  // Fills in their entries of `times`, which is by device.
  DeviceSweep(const Run& run, const Scope& scope, std::map<uint32_t, DeviceTime>& times)
      : run_(run), scope_(scope), times_(times), mpi_context_(run.catalog) {}

  // All of those ranks' activities, in the order that they began.
  void Add(uint32_t rank, const JoinedActivity& activity);
  void Finish();

 private:
  // How far its time is split, and until when each class of the work seen so far runs.
  struct State {
    int64_t now_ns;
    int64_t compute_ns;
    int64_t nccl_ns;
    int64_t other_communication_ns;
    int64_t copy_ns;
  };
  // Times in which some of a device's work is not in the trace.
  struct Gaps {
    int64_t until_ns = kLongAgoNs;  // Of those so far.
    int64_t from_ns = kNeverNs;     // Of those that never end.
  };

  Gaps& GapsOf(uint32_t device);

  static void Advance(State& state, int64_t to_ns, DeviceTime& time);
  void Explain(uint32_t rank, const JoinedActivity& work, const Interval& time,
               DeviceTime::Idle& idle);

  const Run& run_;
  const Scope& scope_;
  std::map<uint32_t, DeviceTime>& times_;
  ReadContext mpi_context_;
  std::map<uint32_t, State> states_;
  std::map<uint32_t, Gaps> gaps_;
  std::map<std::pair<uint32_t, uint32_t>, CudaTime> cuda_;  // By rank and thread.
  std::map<std::array<uint32_t, 3>, MpiTime> mpi_;          // By those, and by device.
};

}  // namespace libprof
