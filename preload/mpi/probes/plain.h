// Probes for calls that move no data.
#pragma once

#include "preload/mpi/mpi_thread.h"

namespace libprof::mpi {

struct Plain {
  static CallTarget Target(const Abi& /*abi*/) noexcept { return {}; }
  static void Record(MpiThread& thread, const Call& call, int result) noexcept;
};

struct Finalize : Plain {
  static void Record(MpiThread& thread, const Call& call, int result) noexcept;
};

}  // namespace libprof::mpi
