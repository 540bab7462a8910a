// Probes for the calls that make, name and free communicators, windows and files, and that make
// datatypes.
#pragma once

#include "preload/mpi/probes/plain.h"

namespace libprof::mpi {

struct Create {
  // Who takes part in the call, which decides how the result is keyed.
  enum class Kind : uint8_t {
    kCopy,    // All of the parent, and all are in the result.
    kChild,   // All of the parent.
    kGroup,   // The members of the result.
    kJoin,    // The members of the result, who have different parents or none.
    kSpawn,   // All of the parent, and a new world.
    kWindow,  // As for a copy.
    kFile,
  };

  Kind kind;
  Handle parent;  // 0: none.
  const void* created;
  int tag = 0;
  const void* request = nullptr;  // Set if the call is nonblocking.
  const char* name = nullptr;

  CallTarget Target(const Abi& abi) const noexcept { return {abi.Clean(parent)}; }
  void Record(MpiThread& thread, const Call& call, int result) const noexcept;
};

struct MakeType : Plain {
  const void* created;

  void Record(MpiThread& thread, const Call& call, int result) const noexcept;
};

struct SetName {
  Object object;
  const char* name;

  CallTarget Target(const Abi& abi) const noexcept { return {object.Key(abi)}; }
  void Record(MpiThread& thread, const Call& call, int result) const noexcept;
};

class FreeObject {
 public:
  FreeObject(ObjectKind kind, const void* handle) : kind_(kind), handle_(handle) {}

  CallTarget Target(const Abi& /*abi*/) const noexcept { return {key_}; }
  void Prepare(MpiThread& thread) noexcept;
  void Record(MpiThread& thread, const Call& call, int result) const noexcept;

 private:
  ObjectKind kind_;
  const void* handle_;
  Handle key_ = 0;
  uint32_t id_ = 0;
};

}  // namespace libprof::mpi
