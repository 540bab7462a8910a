// Probes for persistent and partitioned requests. Each start is recorded as a posting.
#pragma once

#include "preload/mpi/probes/plain.h"
#include "preload/mpi/probes/point_to_point.h"

namespace libprof::mpi {

struct PlanMessage : Message {
  Action action;
  const void* request;
  bool partitioned = false;

  void Record(MpiThread& thread, const Call& call, int result) const noexcept;
};

struct StartPlanned : Plain {
  int count;
  const void* requests;

  static constexpr bool kIsFrequent = true;
  void Record(MpiThread& thread, const Call& call, int result) const noexcept {
    if (result != 0) return Plain::Record(thread, call, result);
    thread.RecordStarts(call, requests, static_cast<size_t>(std::max(count, 0)));
  }
};

}  // namespace libprof::mpi
