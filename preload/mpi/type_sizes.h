#pragma once

#include <tsl/robin_map.h>

#include <mutex>

#include "preload/mpi/library.h"

namespace libprof::mpi {

// When each datatype handle was last freed. A type is sized only after its call has returned, by
// when another thread, or a callback, may have freed it.
//
// Threads: any.
class FreedTypes {
 public:
  // Before MPI frees it.
  void Add(Handle type) noexcept;

 private:
  friend class Sizer;

  std::mutex mutex_;
  tsl::robin_map<Handle, uint64_t, HandleHash> ticks_;
  uint64_t last_ticks_ = 0;       // Of any free.
  uint64_t forgotten_ticks_ = 0;  // Of the last that is not in ticks_.
};

// Sizes the buffers of one call.
class Sizer {
 public:
  Sizer(const Library& library, FreedTypes& freed, uint64_t begin_ticks)
      : library_(library), freed_(freed), begin_ticks_(begin_ticks) {}

  const Library& library() const noexcept { return library_; }
  const Abi& abi() const noexcept { return library_.abi(); }

  // The type is not looked at where the count is 0: it may then be null.
  uint64_t Bytes(int64_t count, Handle type);

  // A sum of Bytes, or kNoBytes if a type could not be sized.
  uint64_t Checked(uint64_t bytes) const noexcept;

 private:
  const Library& library_;
  FreedTypes& freed_;
  const uint64_t begin_ticks_;
  bool failed_ = false;
};

}  // namespace libprof::mpi
