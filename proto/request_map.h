#pragma once

#include <tsl/robin_map.h>

#include <cstdint>
#include <vector>

#include "proto/scatter.h"

namespace libprof {

// A value for each open request. A process numbers its requests in order and most end soon, so
// they live in a small direct-mapped table. One that outlives its turn there moves to a hash table.
template <typename Value>
class RequestMap {
 public:
  void Put(uint64_t request, Value value) {
    if (slots_.empty() || !old_.empty() || slots_[request % kSlots].request != Vacant(request))
        [[unlikely]]
      MakeRoom(request);
    slots_[request % kSlots] = {request, value};
  }

  // Null if it is not open. The value lasts until the next call.
  const Value* Take(uint64_t request) {
    if (slots_.empty()) return nullptr;
    Slot& slot = slots_[request % kSlots];
    if (slot.request != request) return TakeOld(request);
    slot.request = Vacant(request);
    return &slot.value;
  }

  void Clear() {
    slots_.clear();
    old_.clear();
  }

 private:
  static constexpr uint64_t kSlots = 64;

  struct Slot {
    uint64_t request;
    Value value;
  };

  // A request that never maps to the slot of this one.
  static uint64_t Vacant(uint64_t request) { return request % kSlots + 1; }

  [[gnu::noinline]] void MakeRoom(uint64_t request) {
    while (slots_.size() < kSlots) slots_.push_back({Vacant(slots_.size()), {}});
    const Slot& slot = slots_[request % kSlots];
    if (slot.request != Vacant(request)) old_.insert_or_assign(slot.request, slot.value);
    old_.erase(request);
  }

  [[gnu::noinline]] const Value* TakeOld(uint64_t request) {
    const auto found = old_.find(request);
    if (found == old_.end()) return nullptr;
    taken_ = found->second;
    // By iterator, an unoptimised build would search the emptied table for the next entry.
    old_.erase(request);
    return &taken_;
  }

  std::vector<Slot> slots_;
  tsl::robin_map<uint64_t, Value, Scatter> old_;
  Value taken_{};
};

}  // namespace libprof
