#pragma once

#include "preload/mpi/communicator.h"

namespace libprof::mpi {

// The arguments of one end of a message, untouched. They are whole words, as ShapeKey explains.
struct Arguments {
  Handle comm = 0;
  int64_t peer = kNoArgument;
  int64_t tag = kNoArgument;
  int64_t count = 0;
  Handle type = 0;
};

// An operation of a call in the program's own terms: ranks in its communicator, the ABI's special
// values.
struct Operation {
  Action action = Action::kNone;
  uint8_t flags = 0;
  Communicator* communicator = nullptr;
  int64_t peer = kNoArgument;
  int64_t tag = kNoArgument;
  uint64_t bytes = kNoBytes;
  uint64_t received_bytes = kNoBytes;
};

// The requests that a wait or a test has ended.
struct Ended {
  const Handle* handles;  // All that it was given.
  size_t count;
  const int* indices;  // Into those, or null for all in turn.
  size_t done;
  const void* statuses;  // One for each that is done.

  // Not below `count` for MPI_UNDEFINED.
  size_t IndexAt(size_t at) const noexcept {
    return indices != nullptr ? static_cast<size_t>(indices[at]) : at;
  }
};

}  // namespace libprof::mpi
