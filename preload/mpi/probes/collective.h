// The probe for collective operations.
#pragma once

#include "preload/mpi/probes/point_to_point.h"

namespace libprof::mpi {

// The blocks of a buffer, one for each peer. MPI ignores some arguments on some ranks, and those
// may be null or junk, so nothing is looked at until it is asked for.
class Blocks {
 public:
  Blocks() = default;
  Blocks(int64_t count, Handle type) : count_(count), type_(type) {}
  template <typename Integer>
  Blocks(const Integer* counts, Handle type)
      : counts_(counts), large_(sizeof(Integer) == 8), type_(type) {}
  template <typename Integer>
  Blocks(const Integer* counts, const void* types)
      : counts_(counts), large_(sizeof(Integer) == 8), types_(types) {}

  uint64_t One(Sizer& sizer, int index = 0) const;
  uint64_t All(Sizer& sizer, int blocks) const;

 private:
  [[gnu::noinline]] uint64_t OfManyTypes(Sizer& sizer, int blocks) const;
  int64_t Count(int index) const noexcept {
    if (counts_ == nullptr) return count_;
    return large_ ? static_cast<const int64_t*>(counts_)[index]
                  : static_cast<const int*>(counts_)[index];
  }

  int64_t count_ = 0;
  const void* counts_ = nullptr;
  bool large_ = false;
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
  const void* request = nullptr;
  bool persistent = false;

  static constexpr bool kIsFrequent = true;
  CallTarget Target(const Abi& abi) const noexcept { return {abi.Clean(comm), root}; }
  void Record(MpiThread& thread, const Call& call, int result,
              const MemoKey* key = nullptr) const noexcept;
};

// A collective with one count and one type, which the memo can hold. The peer is its root.
struct Uniform {
  Collective::Pattern pattern;
  Message arguments;

  // NOLINTNEXTLINE(google-explicit-constructor)
  operator Collective() const noexcept {
    return {pattern, arguments.comm, arguments.peer, {arguments.count, arguments.type}};
  }

  CallTarget Target(const Abi& abi) const noexcept {
    return {abi.Clean(arguments.comm), arguments.peer};
  }
  [[gnu::always_inline]] bool Repeat(MpiThread& thread, CallRecorder& recorder,
                                     const Call& call) const noexcept {
    return thread.TryRepeatCall<Action::kCollective>(recorder, call,
                                                     arguments.Recall(thread, call));
  }
  void Record(MpiThread& thread, const Call& call, int result,
              const void* request = nullptr) const noexcept;
};

struct PostedUniform : Uniform {
  const void* request;

  [[gnu::always_inline]] bool Repeat(MpiThread& thread, CallRecorder& recorder,
                                     const Call& call) const noexcept {
    return thread.TryRepeatPost<Action::kCollective>(recorder, call, arguments.Recall(thread, call),
                                                     request);
  }
  void Record(MpiThread& thread, const Call& call, int result) const noexcept {
    Uniform::Record(thread, call, result, request);
  }
};

// The nonblocking and the persistent form of a collective.
inline Collective Posted(Collective collective, const void* request) noexcept {
  collective.request = request;
  return collective;
}
inline PostedUniform Posted(Uniform uniform, const void* request) noexcept {
  return {uniform, request};
}
inline Collective Planned(Collective collective, const void* request) noexcept {
  collective.persistent = true;
  return Posted(collective, request);
}

// Those with one buffer description take it as `send`.
using Pattern = std::remove_pointer_t<Collective::Pattern>;
Pattern Barrier, Broadcast, Reduce, AllReduce, ExclusiveScan, ReduceScatter, Gather, Scatter,
    AllGather, AllToAll, NeighbourGather, NeighbourExchange;

}  // namespace libprof::mpi
