// Probes for calls that move no data.
#pragma once

#include "preload/mpi/mpi_thread.h"

namespace libprof::mpi {

struct Plain {
  static CallTarget Target(const Abi& /*abi*/) noexcept { return {}; }
  static void Record(MpiThread& thread, const Call& call, int result) noexcept;
};

// The launcher may kill this rank at any time after either of these, so the GPU's records are
// written first.
struct Abort : Plain {
  static void Prepare(MpiThread& thread) noexcept;
};

struct Finalize : Plain {
  static void Prepare(MpiThread& thread) noexcept;
  static void Record(MpiThread& thread, const Call& call, int result) noexcept;
};

class FinalizeSession : public Plain {
 public:
  explicit FinalizeSession(const void* session) : session_(session) {}

  void Prepare(MpiThread& thread) const noexcept;
  static void Record(MpiThread& thread, const Call& call, int result) noexcept;

 private:
  const void* session_;
};

// MPI_Pcontrol: level 0 pauses the whole process and 1 resumes it.
struct Control : Plain {
  int level;

  void Record(MpiThread& thread, const Call& call, int result) const noexcept;
};

}  // namespace libprof::mpi
