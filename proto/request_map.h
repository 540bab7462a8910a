#pragma once

#include <tsl/robin_map.h>

#include <cstdint>
#include <optional>
#include <vector>

#include "proto/scatter.h"

namespace libprof {

// A value for each open request. A process numbers its requests in order and most end soon, so
// they live in a small direct-mapped table. One that outlives its turn there moves to a hash table.
template <typename Value>
class RequestMap {
 public:
  void Put(uint64_t request, const Value& value) {
    if (slots_.empty()) Allocate();
    Slot& slot = slots_[request % kSlots];
    if (slot.request != Vacant(request) && slot.request != request)
      old_.insert_or_assign(slot.request, slot.value);
    if (!old_.empty()) old_.erase(request);
    slot = {request, value};
  }

  std::optional<Value> Take(uint64_t request) {
    if (slots_.empty()) return std::nullopt;
    Slot& slot = slots_[request % kSlots];
    if (slot.request != request) return TakeOld(request);
    slot.request = Vacant(request);
    return slot.value;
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

  [[gnu::noinline]] void Allocate() {
    for (uint64_t slot = 0; slot < kSlots; ++slot) slots_.push_back({Vacant(slot), {}});
  }

  [[gnu::noinline]] std::optional<Value> TakeOld(uint64_t request) {
    const auto found = old_.find(request);
    if (found == old_.end()) return std::nullopt;
    const Value value = found->second;
    // By iterator, an unoptimised build would search the emptied table for the next entry.
    old_.erase(request);
    return value;
  }

  std::vector<Slot> slots_;
  tsl::robin_map<uint64_t, Value, Scatter> old_;
};

}  // namespace libprof
