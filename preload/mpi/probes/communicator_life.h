// Probes for the calls that make and free communicators.
#pragma once

#include "preload/mpi/probes/plain.h"

namespace libprof::mpi {

struct Create {
  // Who takes part in the call, which decides how the result is keyed.
  enum class Kind : uint8_t {
    kCopy,   // All of the parent, and all are in the result.
    kChild,  // All of the parent.
    kGroup,  // The members of the result.
    kJoin,   // The members of the result, who have different parents.
  };

  Kind kind;
  Handle parent;
  const void* created;
  int tag = 0;
  const void* request = nullptr;  // Set if the call is nonblocking.

  CallTarget Target(const Abi& abi) const noexcept { return {abi.Clean(parent)}; }
  void Record(MpiThread& thread, const Call& call, int result) const noexcept;
};

class FreeCommunicator {
 public:
  explicit FreeCommunicator(const void* comm) : comm_(comm) {}

  CallTarget Target(const Abi& /*abi*/) const noexcept { return {handle_}; }
  void Prepare(MpiThread& thread) noexcept;
  void Record(MpiThread& thread, const Call& call, int result) const noexcept;

 private:
  const void* comm_;
  Handle handle_ = 0;
  uint32_t id_ = 0;
};

}  // namespace libprof::mpi
