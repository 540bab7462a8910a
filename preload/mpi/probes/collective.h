// The probe for collective operations.
#pragma once

#include "preload/mpi/mpi_thread.h"

namespace libprof::mpi {

// The blocks of a buffer, one for each peer. MPI ignores some arguments on some ranks, and those
// may be null or junk, so nothing is looked at until it is asked for.
class Blocks {
 public:
  Blocks() = default;
  Blocks(int64_t count, Handle type) : count_(count), type_(type) {}
  Blocks(const int* counts, Handle type) : counts_(counts), type_(type) {}
  Blocks(const int* counts, const void* types) : counts_(counts), types_(types) {}

  uint64_t One(Sizer& sizer, int index = 0) const;
  uint64_t All(Sizer& sizer, int blocks) const;

 private:
  int64_t Count(int index) const noexcept { return counts_ != nullptr ? counts_[index] : count_; }

  int64_t count_ = 0;
  const int* counts_ = nullptr;
  Handle type_ = 0;
  const void* types_ = nullptr;
};

struct Collective {
  // What this rank puts into the operation and takes out of it. Its own block counts, in place or
  // not.
  struct Volume {
    uint64_t sent = 0;
    uint64_t received = 0;
  };
  using Pattern = Volume (*)(const Collective&, const Communicator&, Sizer&);

  Pattern pattern;
  Handle comm;
  int64_t root = kNoArgument;
  Blocks send{};
  Blocks receive{};
  const void* in_place = nullptr;  // The buffer argument that may be MPI_IN_PLACE.

  CallTarget Target(const Abi& abi) const noexcept { return {abi.Clean(comm), root}; }
  void Record(MpiThread& thread, const Call& call, int result,
              const Arguments* arguments = nullptr) const noexcept;
};

// A collective with one count and one type, which the memo can hold. The peer is its root.
struct Uniform {
  Collective::Pattern pattern;
  Arguments arguments;

  CallTarget Target(const Abi& abi) const noexcept {
    return {abi.Clean(arguments.comm), arguments.peer};
  }
  const Arguments& Key() const noexcept { return arguments; }
  [[gnu::always_inline]] static bool Repeat(MpiThread& thread, const Call& call,
                                            const CallMemo::Entry& entry) noexcept {
    return thread.RepeatCall(call, entry);
  }
  void Record(MpiThread& thread, const Call& call, int result) const noexcept;
};

// Those with one buffer description take it as `send`.
using Pattern = std::remove_pointer_t<Collective::Pattern>;
Pattern Barrier, Broadcast, Reduce, AllReduce, ExclusiveScan, ReduceScatter, Gather, Scatter,
    AllGather, AllToAll;

}  // namespace libprof::mpi
