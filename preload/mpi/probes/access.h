// Probes for calls on a window or a file.
#pragma once

#include "preload/mpi/probes/point_to_point.h"

namespace libprof::mpi {

inline Object Window(Handle handle) { return {ObjectKind::kWindow, handle}; }
inline Object File(Handle handle) { return {ObjectKind::kFile, handle}; }

struct Access {
  Object object;
  Action action = Action::kNone;
  int64_t target = kNoArgument;
  int64_t count = -1;  // None.
  Handle type = 0;
  const void* request = nullptr;

  CallTarget Target(const Abi& abi) const noexcept { return {object.Key(abi), target}; }
  // `status` says how much of what was asked for there was.
  void Record(MpiThread& thread, const Call& call, int result,
              const void* status = nullptr) const noexcept;
};

struct ReadFile : Access {
  ReadFile(const Access& access, void*& argument) : Access(access), status(argument) {}

  using Room = StatusStorage;
  void Prepare(MpiThread& thread, Room& room) noexcept { status.Prepare(thread.abi(), room); }
  void Record(MpiThread& thread, const Call& call, int result) const noexcept {
    Access::Record(thread, call, result, status.get());
  }

  StatusArgument status;
};

}  // namespace libprof::mpi
