#pragma once

#include <optional>

#include "collector/activity_recorder.h"
#include "preload/cuda/cupti_library.h"

namespace libprof::cuda {

// Turns CUPTI's records into activities, on CLOCK_MONOTONIC. It names each device in `status`, and
// counts there what it must leave out.
//
// CUPTI keeps its own clock, and the offset is measured. Giving it ours would change the times of
// any profiler that the program starts later.
// Threads: one at a time.
class RecordTranslator {
 public:
  RecordTranslator(const Cupti& cupti, ActivityRecorder& recorder, GpuStatus& status);

  // Calls of this thread are ours, and not the program's.
  void IgnoreThread(uint32_t thread) { own_thread_ = thread; }

  void Translate(uint8_t* buffer, size_t valid_bytes);

 private:
  void MeasureClock();
  void Dispatch(const abi::Kind* record);
  void Add(const abi::Api& call);
  void Add(const abi::Kernel& kernel);
  template <typename Copy>
  void AddCopy(const Copy& copy, uint32_t peer_plus_one);
  void Add(const abi::Memory& memory);
  void Add(const ActivityShape& shape, uint64_t start, uint64_t end, uint32_t correlation,
           uint64_t value = 0);
  uint32_t Device(uint32_t ordinal);
  std::string_view CallName(abi::Domain domain, uint32_t id);

  const Cupti& cupti_;
  ActivityRecorder& recorder_;
  GpuStatus& status_;
  uint32_t own_thread_ = 0;
  uint64_t offset_ns_ = 0;  // From CUPTI's clock to ours. It wraps.
  uint64_t earliest_ns_ = 0;
  uint64_t latest_ns_ = 0;
  tsl::robin_map<uint64_t, std::string> call_names_;  // Empty for a call that is left out.
};

}  // namespace libprof::cuda
