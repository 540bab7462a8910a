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

  void Record(MpiThread& thread, const Call& call, int result) const noexcept;
};

}  // namespace libprof::mpi
